// SPDX-License-Identifier: Apache-2.0
/* What a guest's kernel lacks, as far as its configuration tells. */
#include "arch/arch.h"
#include "arch/common/kernel_config.h"
#include "arch/common/kernel_file.h"
#include "vmm/check/check.h"

struct need {
	const char *name, *purpose;
	const char *symbols[2]; /* lists with spaces; without the first, there is no such need */
};

/* Add to @list those of @symbols that have @value. */
static void collect(const struct kernel_config *config, const char *symbols, char value,
		    struct error *list)
{
	while (symbols && *symbols) {
		size_t length = strcspn(symbols, " ");

		if (kernel_config_get(config, symbols, length) == value)
			error_append(list, "%sCONFIG_%.*s", list->text[0] ? ", " : "", (int)length,
				     symbols);
		symbols += length + (symbols[length] == ' ');
	}
}

static void check_need(struct vmm_check *check, const struct kernel_config *config,
		       const struct need *need)
{
	struct error missing = { "" }, modules = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(need->symbols); i++) {
		collect(config, need->symbols[i], 'n', &missing);
		collect(config, need->symbols[i], 'm', &modules);
	}
	if (missing.text[0])
		check_add(check, need->name, VMM_CHECK_NO,
			  "it lacks what %s needs\nbuild it with %s", need->purpose, missing.text);
	else if (modules.text[0])
		check_add(check, need->name, VMM_CHECK_YES, "for %s, given the modules of %s",
			  need->purpose, modules.text);
	else
		check_add(check, need->name, VMM_CHECK_YES, "for %s", need->purpose);
}

static void check_needs(struct vmm_check *check, const struct kernel_config *config)
{
	const struct need needs[] = {
		/* clang-format off */
		{ "kernel.boot", "any guest", { arch_symbols.console, "BINFMT_ELF" } },
		{ "kernel.virtio", "virtio over PCI", { arch_symbols.pci, "VIRTIO_PCI" } },
		{ "kernel.init", "the built-in init",
		  { "BLK_DEV_INITRD DEVTMPFS PROC_FS SYSFS TMPFS SIGNALFD UNIX98_PTYS "
		    "VIRTIO_FS VIRTIO_CONSOLE OVERLAY_FS" } },
		{ "kernel.share", "--share", { "VIRTIO_FS" } },
		{ "kernel.disk", "--disk", { "VIRTIO_BLK" } },
		{ "kernel.net", "--net", { "VIRTIO_NET INET" } },
		{ "kernel.vsock", "--vsock", { "VIRTIO_VSOCKETS" } },
		{ "kernel.rng", "--rng", { "HW_RANDOM_VIRTIO" } },
		{ "kernel.balloon", "--balloon", { "VIRTIO_BALLOON" } },
		{ "kernel.perf", "perf", { "PERF_EVENTS" } },
		{ "kernel.symbols", "a profile of the kernel", { "KALLSYMS" } },
		{ "kernel.pmu", "--pmu", { arch_symbols.pmu } },
		{ "kernel.spe", "--spe", { arch_symbols.spe } },
		{ "kernel.pids", "telling processes apart in the host's SPE records",
		  { arch_symbols.spe ? "PID_IN_CONTEXTIDR" : NULL } },
		{ "kernel.pebs", "--pebs", { arch_symbols.pebs } },
		/* clang-format on */
	};

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (needs[i].symbols[0])
			check_need(check, config, &needs[i]);
	}
}

void check_kernel(struct vmm_check *check, const char *path)
{
	auto_unload struct file_data kernel = { 0 };
	auto_unload struct file_data inner = { 0 };
	struct kernel_release release;
	struct kernel_config config;
	const char *kind;
	struct error err;
	int ret = kernel_file_load(&kernel, NULL, path, &err);

	ret = ret ?: arch_probe_kernel(&kernel, path, &inner, &err);
	if (ret < 0) {
		check_add(check, "kernel.file", VMM_CHECK_NO, "%s", err.text);
		return;
	}
	kind = kernel_format_name(kernel_identify(kernel.bytes, kernel.size));
	if (kernel_find_release(kernel.bytes, kernel.size, &release)) {
		check_add(check, "kernel.file", VMM_CHECK_YES, "Linux %s, %s", release.text, kind);
	} else {
		check_add(check, "kernel.file", VMM_CHECK_YES, "%s, of no known version", kind);
		release = (struct kernel_release){ "VERSION" };
	}

	if (!kernel_config_extract(&config, inner.size ? &inner : &kernel) &&
	    !kernel_config_find(&config, path, release.text, arch_symbols.architecture)) {
		check_add(check, "kernel.config", VMM_CHECK_UNKNOWN,
			  "its configuration is not inside it, beside it or in /boot\n"
			  "put it beside the kernel as config-%s, or build with CONFIG_IKCONFIG=y",
			  release.text);
		return;
	}
	check_add(check, "kernel.config", VMM_CHECK_YES, "read from %s",
		  config.origin[0] ? config.origin : "the kernel itself");
	check_needs(check, &config);
	file_unload(&config.text);
}
