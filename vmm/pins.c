// SPDX-License-Identifier: Apache-2.0
/* The pin pool as an embedder sees it: a list, events, a veto, and a budget that can change. */
#include "vmm/vm.h"

struct vmm_pin {
	const struct vmm *vm;
	const struct pin_report *report;
};

uint64_t vmm_pin_get(const struct vmm_pin *pin, enum vmm_pin_field field)
{
	const struct pin_report *report = pin->report;

	switch (field) {
	case VMM_PIN_VCPU:
		/* Each vCPU has as many windows as the next, in order. */
		return report->window * pin->vm->config.machine.cpus / report->nr_windows;
	case VMM_PIN_ADDRESS:
		return report->range.start;
	case VMM_PIN_SIZE:
		return report->range.size;
	case VMM_PIN_BYTES:
		return report->bytes;
	case VMM_PIN_PREVIOUS_BYTES:
		return report->previous_bytes;
	case VMM_PIN_ACTIVE:
		return report->active;
	default:
		return 0;
	}
}

static bool ask_policy(void *opaque, const struct pin_report *report)
{
	const struct vmm *vm = opaque;
	const struct vmm_pin pin = { vm, report };

	return vm->callbacks.pin_policy(vm->callbacks.pin_policy_opaque, &pin) == 0;
}

static void tell_event(void *opaque, enum pin_event event, const struct pin_report *report)
{
	static const enum vmm_pin_event events[] = {
		[PIN_EVENT_PIN] = VMM_PIN_EVENT_PIN,
		[PIN_EVENT_SLIDE] = VMM_PIN_EVENT_SLIDE,
		[PIN_EVENT_RELEASE] = VMM_PIN_EVENT_RELEASE,
		[PIN_EVENT_REFUSAL] = VMM_PIN_EVENT_REFUSAL,
	};
	const struct vmm *vm = opaque;
	const struct vmm_pin pin = { vm, report };

	vm->callbacks.pin_event(vm->callbacks.pin_event_opaque, events[event], &pin);
}

struct pin_observer pins_observer(struct vmm *vm)
{
	return (struct pin_observer){ vm->callbacks.pin_policy ? ask_policy : NULL,
				      vm->callbacks.pin_event ? tell_event : NULL, vm };
}

int vmm_set_pin_event_callback(struct vmm *vm, vmm_pin_event_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->callbacks.pin_event = callback;
		vm->callbacks.pin_event_opaque = opaque;
	}
	return ret;
}

int vmm_set_pin_policy_callback(struct vmm *vm, vmm_pin_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->callbacks.pin_policy = callback;
		vm->callbacks.pin_policy_opaque = opaque;
	}
	return ret;
}

int vmm_list_pins(struct vmm *vm, vmm_pin_fn *callback, void *opaque)
{
	struct pin_report report;
	int ret = api_require_started(vm);

	for (unsigned int window = 0;
	     ret == 0 && vm->machine.pins && pin_pool_describe(vm->machine.pins, window, &report);
	     window++) {
		if (report.bytes)
			ret = callback(opaque, &(struct vmm_pin){ vm, &report });
	}
	return ret;
}

int pins_set_limit(struct vmm *vm, const struct vm_config *draft, struct error *err)
{
	if (!vm->machine.pins)
		return error_set(err, -ENODEV,
				 "the guest has no buffer to pin\nstart it with --spe or --pebs");
	return pin_pool_set_limit(vm->machine.pins, draft->machine.pin.limit, err);
}
