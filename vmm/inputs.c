// SPDX-License-Identifier: Apache-2.0
#include <stdio.h>

#include "vmm/vm.h"

static int refuse_count(struct error *err)
{
	return error_set(err, -E2BIG, "a VM can have at most %d input files", MAX_INPUTS);
}

static int claim_file(void *opaque, const struct config_file *file, struct error *err)
{
	struct vmm *vm = opaque;
	const struct vm_config *config = &vm->config;
	struct inputs *inputs = &vm->inputs;
	struct claim *claim = NULL;
	char role[32];
	struct claim_request request = { file->path, role, CLAIM_READ };
	int ret;

	if (file->kind || file->flags != KEY_READS || file->path == config->machine.host_pin_budget)
		return 0;
	if (inputs->count == MAX_INPUTS)
		return refuse_count(err);
	snprintf(role, sizeof(role), "--%s", file->option);
	/* A clone keeps the file that it has open, so a newer snapshot may take over the name. */
	if (file->path == config->restore || file->path == config->restore_memory)
		request.use = CLAIM_READ_UNNAMED;
	ret = claim_input(&claim, request, err);
	inputs->claims[inputs->count++] = claim;
	if (file->path == config->restore)
		inputs->snapshot = claim;
	if (file->path == config->restore_memory)
		inputs->snapshot_memory = claim;
	return ret;
}

/* No option names these. Other programs may change them, so only our own outputs are kept off. */
static int claim_unnamed(struct vmm *vm, struct error *err)
{
	const struct string_list *command = &vm->config.command;
	struct claim_request request = { "standard input", "the input", CLAIM_READ_UNLOCKED };
	struct inputs *inputs = &vm->inputs;
	int ret;

	if (inputs->count + 2 > MAX_INPUTS)
		return refuse_count(err);
	ret = claim_take(&inputs->claims[inputs->count++], vm->streams[STDIN_FILENO], request, err);
	if (ret < 0 || !command->count || !strchr(command->items[0], '/'))
		return ret;
	request = (struct claim_request){ command->items[0], "the command", CLAIM_READ_UNLOCKED };
	return claim_input(&inputs->claims[inputs->count++], request, err);
}

int inputs_claim(struct vmm *vm, struct error *err)
{
	int ret = config_for_each_file(&vm->config, claim_file, vm, err);

	return ret < 0 ? ret : claim_unnamed(vm, err);
}

void inputs_release(struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++)
		claim_release(inputs->claims[i]);
	*inputs = (struct inputs){ 0 };
}
