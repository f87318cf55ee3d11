// SPDX-License-Identifier: Apache-2.0
#include "arch/arch.h"

#include "arch/x86/image.h"

const struct arch_symbols arch_symbols = {
	.architecture = "X86_64",
	.console = "SERIAL_8250_CONSOLE",
	.pci = "PCI_DIRECT",
	.pmu = "X86_LOCAL_APIC",
	.pebs = "CPU_SUP_INTEL",
};

/* Such as PVM, which KVM's own interface does not tell apart. */
int arch_probe_acceleration(struct error *err)
{
	if (access("/sys/module", F_OK) < 0 || access("/sys/module/kvm_intel", F_OK) == 0 ||
	    access("/sys/module/kvm_amd", F_OK) == 0)
		return 0;
	return error_set(
		err, -ENOTSUP,
		"this KVM is neither kvm_intel nor kvm_amd, and a stock kernel may not boot\n"
		"use a host with VT-x or AMD-V; in a VM, turn nested virtualization on");
}

const char *arch_probe_spe_erratum(void)
{
	return NULL;
}

bool arch_probe_data_sources(void)
{
	return false;
}

int arch_probe_kernel(const struct file_data *kernel, const char *name, struct file_data *inner,
		      struct error *err)
{
	struct x86_image image = { 0 };
	int ret = x86_image_parse(&image, name, kernel->bytes, kernel->size, err);

	*inner = image.unpacked;
	image.unpacked = (struct file_data){ 0 };
	x86_image_free(&image);
	return ret;
}
