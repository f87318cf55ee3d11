// SPDX-License-Identifier: Apache-2.0
/* GET /stat: the running totals whose differences `vmm stat` shows. */
#include <errno.h>
#include <string.h>

#include "base/loop.h"
#include "vmm/cli/firecracker/api.h"

static void add_kvm_stat(void *opaque, const char *name, uint64_t value)
{
	json_set_number(opaque, name, value);
}

/* Returns -ENOENT after the last. */
static int add_vcpu(json_object *vcpus, struct vmm *vm, size_t index)
{
	uint64_t thread, cpu_ns, has_pmu;
	int ret = vmm_get_vcpu(vm, index, VMM_VCPU_THREAD, &thread);
	json_object *vcpu;

	ret = ret ?: vmm_get_vcpu(vm, index, VMM_VCPU_CPU_NS, &cpu_ns);
	ret = ret ?: vmm_get_vcpu(vm, index, VMM_VCPU_HAS_PMU, &has_pmu);
	if (ret != 0)
		return ret;
	vcpu = json_append(vcpus, json_object_new_object());
	json_set_number(vcpu, "thread", thread);
	json_set_number(vcpu, "cpu_ns", cpu_ns);
	json_set_bool(vcpu, "has_pmu", has_pmu);
	ret = vmm_list_kvm_stats(vm, index, add_kvm_stat,
				 json_set(vcpu, "kvm", json_object_new_object()));
	return ret == -ENOTSUP ? 0 : ret;
}

/* "disk0.reads" is the member "reads" of "disk0". False if there is no such counter. */
static bool add_counter(json_object *groups, struct vmm *vm, const char *group, const char *member)
{
	char name[128];
	uint64_t value;

	snprintf(name, sizeof(name), "%s.%s", group, member);
	if (vmm_get_counter(vm, name, &value) < 0)
		return false;
	json_set_number(json_get(groups, group) ?:
						  json_set(groups, group, json_object_new_object()),
			member, value);
	return true;
}

/* Disks and interfaces are told apart, in the place of their sums. */
static void add_counters(json_object *groups, struct vmm *vm)
{
	const char *name;

	for (size_t i = 0; (name = vmm_counter_name(i)); i++) {
		int length = (int)strcspn(name, ".");
		bool several = strncmp(name, "disk.", 5) == 0 || strncmp(name, "net.", 4) == 0;
		unsigned int device = 0;
		char group[64];

		do
			snprintf(group, sizeof(group), several ? "%.*s%u" : "%.*s", length, name,
				 device++);
		while (add_counter(groups, vm, group, name + length + 1) && several);
	}
}

static int get_stat(struct request *request)
{
	auto_json json_object *totals = json_object_new_object();
	json_object *vcpus = json_set(totals, "vcpus", json_object_new_array());
	int ret = 0;

	for (size_t i = 0; ret == 0; i++)
		ret = add_vcpu(vcpus, request->vm, i);
	if (ret == -ESHUTDOWN)
		json_set(totals, "vcpus", json_object_new_array());
	else if (ret != -ENOENT)
		return refuse_if_failed(request, ret);
	json_set_number(totals, "cpu_ns", clock_read_ns(CLOCK_PROCESS_CPUTIME_ID));
	add_counters(json_set(totals, "counters", json_object_new_object()), request->vm);
	return reply_json(request, json_object_get(totals));
}

static const struct route routes[] = {
	{ "GET", "/stat", AFTER_BOOT, get_stat },
	{ NULL },
};

const struct route_group stat_routes = { routes };
