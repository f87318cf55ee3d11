// SPDX-License-Identifier: Apache-2.0
/* The list of findings, and the verdicts that follow from it. */
#include "vmm/check/check.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

void check_add(struct vmm_check *check, const char *name, enum vmm_check_status status,
	       const char *fmt, ...)
{
	struct finding *finding = &check->findings[check->count];
	char *newline;
	va_list args;

	assert(check->count < MAX_FINDINGS);
	check->count++;
	*finding = (struct finding){ name, status };
	va_start(args, fmt);
	vsnprintf(finding->words.text, sizeof(finding->words.text), fmt, args);
	va_end(args);
	/* The last, since a file's name can hold one too */
	newline = status == VMM_CHECK_YES ? NULL : strrchr(finding->words.text, '\n');
	if (newline) {
		*newline = '\0';
		finding->cure = newline + 1;
	}
}

const struct finding *check_find(const struct vmm_check *check, const char *name)
{
	for (size_t i = 0; i < check->count; i++) {
		if (strcmp(check->findings[i].name, name) == 0)
			return &check->findings[i];
	}
	return NULL;
}

/* The first of @names that has @status. */
static const struct finding *first_with(const struct vmm_check *check, const char *const *names,
					enum vmm_check_status status)
{
	for (; *names; names++) {
		const struct finding *finding = check_find(check, *names);

		if (finding && finding->status == status)
			return finding;
	}
	return NULL;
}

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct workflow {
	const char *name;
	const char *const *needs; /* beyond what every guest does */
	const char *works;
	const char *without; /* what is left without those; NULL for nothing */
};

static void blame(struct vmm_check *check, const char *name, enum vmm_check_status status,
		  const char *what, const struct finding *cause)
{
	check_add(check, name, status, "%s, because of %s\n%s", what, cause->name,
		  cause->cure ?: cause->words.text);
}

static void judge(struct vmm_check *check, struct workflow workflow)
{
	const char *const *basics = NAMES("host.kvm", "kernel.file", "kernel.boot", "kernel.perf");
	const struct finding *cause = first_with(check, basics, VMM_CHECK_NO);
	const struct finding *config = check_find(check, "kernel.config");

	if (cause) {
		blame(check, workflow.name, VMM_CHECK_NO, "it cannot run", cause);
	} else if ((cause = first_with(check, workflow.needs, VMM_CHECK_NO))) {
		blame(check, workflow.name, workflow.without ? VMM_CHECK_LIMITED : VMM_CHECK_NO,
		      workflow.without ?: "it gets no data addresses", cause);
	} else if ((cause = first_with(check, workflow.needs, VMM_CHECK_LIMITED) ?:
				    first_with(check, basics, VMM_CHECK_LIMITED))) {
		blame(check, workflow.name, VMM_CHECK_LIMITED, "it runs with a reservation", cause);
	} else if (config && config->status == VMM_CHECK_UNKNOWN) {
		blame(check, workflow.name, VMM_CHECK_UNKNOWN,
		      "the host can, but the kernel is in doubt", config);
	} else {
		check_add(check, workflow.name, VMM_CHECK_YES, "%s", workflow.works);
	}
}

static bool offers(const struct vmm_check *check, const char *host, const char *kernel)
{
	return first_with(check, NAMES(host), VMM_CHECK_YES) &&
	       !first_with(check, NAMES(kernel, "host.memlock"), VMM_CHECK_NO);
}

static const char *ways_to_record(const struct vmm_check *check)
{
	if (offers(check, "host.spe", "kernel.spe"))
		return "with --pmu, and precisely with --spe: perf record -e arm_spe//";
	if (offers(check, "host.pebs", "kernel.pebs"))
		return "with --pmu, and precisely with --pebs: perf record -e r81d0:pp";
	return "with --pmu; without SPE or PEBS, samples land a little after their cause";
}

#define SPE_NEEDS "host.spe", "kernel.spe", "host.memlock"

/* A workflow that needs the addresses of loads and stores */
static void judge_by_address(struct vmm_check *check, const char *name, const char *const *needs)
{
	/* Only the built-in init makes up for an old perf's idea of sysfs. */
	const char *works =
		"with --spe; a guest with its own init needs a perf as new as its kernel";

	/* Only an architecture that has SPE has its erratum. */
	if (check_find(check, "host.errata"))
		judge(check, (struct workflow){ name, needs, works });
	else
		check_add(check, name, VMM_CHECK_NO,
			  "it needs data addresses, which KVM's PEBS does not record\n"
			  "use an arm64 host with SPE, or run it outside a guest");
}

void check_workflows(struct vmm_check *check)
{
	const char *const *pmu = NAMES("host.pmu", "kernel.pmu");

	judge(check, (struct workflow){ "perf.stat", pmu, "with --pmu",
					"it counts only software events" });
	judge(check, (struct workflow){ "perf.record", pmu, ways_to_record(check),
					"it samples only on a timer" });
	judge_by_address(check, "perf.mem", NAMES(SPE_NEEDS));
	judge_by_address(check, "perf.c2c", NAMES(SPE_NEEDS, "host.sources"));
}

void vmm_check_destroy(struct vmm_check *check)
{
	free(check);
}

const char *vmm_check_name(const struct vmm_check *check, size_t index)
{
	return index < check->count ? check->findings[index].name : NULL;
}

enum vmm_check_status vmm_check_status(const struct vmm_check *check, size_t index)
{
	return index < check->count ? check->findings[index].status : VMM_CHECK_UNKNOWN;
}

const char *vmm_check_detail(const struct vmm_check *check, size_t index)
{
	return index < check->count ? check->findings[index].words.text : NULL;
}

const char *vmm_check_cure(const struct vmm_check *check, size_t index)
{
	return index < check->count ? check->findings[index].cure : NULL;
}

const char *vmm_check_status_name(enum vmm_check_status status)
{
	static const char *const names[] = {
		[VMM_CHECK_NO] = "no",
		[VMM_CHECK_LIMITED] = "limited",
		[VMM_CHECK_YES] = "yes",
	};

	return (size_t)status < ARRAY_SIZE(names) && names[status] ? names[status] : "unknown";
}
