// SPDX-License-Identifier: Apache-2.0
/* What options imply for each other, and which of them do not fit together. */
#include <libgen.h>
#include <stdio.h>

#include "base/units.h"
#include "vmm/config/options.h"
#include "vmm/config/profile_token.h"

bool config_vsock_directory(const struct vm_config *config, char directory[PATH_MAX])
{
	char path[PATH_MAX];

	return config->vsock && snprintf(path, sizeof(path), "%s", config->vsock) < PATH_MAX &&
	       realpath(dirname(path), directory);
}

int config_check_balloon(const struct vm_config *config, struct error *err)
{
	const struct machine_config *machine = &config->machine;

	if (config->balloon_size >= machine->memory)
		return error_set(
			err, -EINVAL,
			"--balloon-size leaves the guest no memory\nmake it less than --memory, which is %s",
			size_text(machine->memory).text);
	if (config->balloon && (machine->backing == MEMORY_HUGETLB || machine->pin.mode == PIN_ALL))
		return error_set(
			err, -EINVAL,
			"--balloon cannot give back memory that %s holds\nleave one of them out",
			machine->pin.mode == PIN_ALL ? "--pin all" : "hugetlb");
	return 0;
}

int config_imply(struct vm_config *config, struct error *err)
{
	struct machine_config *machine = &config->machine;
	int ret = profile_token_honour(machine, config->allowed_profiles, err);

	if (ret < 0)
		return ret;
	if (machine->smt && machine->cpus > 1 && machine->cpus % 2)
		return error_set(
			err, -EINVAL,
			"--smt makes pairs of the vCPUs\ngive --cpus an even number, or 1");
	if (machine->pin.mode == PIN_ALL && !machine->spe && !machine->pebs)
		return error_set(
			err, -EINVAL,
			"--pin all pins memory for a profiling buffer, and the guest has none\n"
			"add --spe or --pebs, or leave --pin out");
	if (machine->pebs == PEBS_MODEL && machine->pmu_allow)
		return error_set(err, -EINVAL,
				 "--pmu-allow filters hardware events, and --pebs=model has none\n"
				 "leave one of them out");
	if (!config->profile && (config->profile_frequency || config->symbols.count))
		return error_set(err, -EINVAL,
				 "--%s is for a profile, and none is asked for\nadd --profile FILE",
				 config->symbols.count ? "symbols" : "profile-frequency");
	if (config->profile && !config->sampled)
		return error_set(err, -EINVAL,
				 "the library writes no profile; the vmm command does\n"
				 "take the samples yourself, with vmm_set_sample_callback()");
	/* The model is a PMU of its own, in the place of the host's. */
	if (machine->pebs)
		machine->pmu = machine->pebs == PEBS_HARDWARE;
	if (!config->transport_chosen && machine_has_argument(machine, "pci=off"))
		machine->transport = VIRTIO_OVER_MMIO;
	config->balloon |= config->balloon_size || config->balloon_options.stats_period_ns;
	machine->pmu |= machine->spe || machine->pmu_allow;
	return config_check_balloon(config, err);
}

int config_finish(struct vm_config *config, struct error *err)
{
	if (config->restore_memory && !config->restore)
		return error_set(
			err, -EINVAL,
			"--restore-memory is only half of a snapshot\nname the other with --restore FILE");
	if (!config->machine.kernel && !config->restore)
		return error_set(err, -EINVAL,
				 "there is no kernel to run\nname one with --kernel FILE");
	return config_imply(config, err);
}
