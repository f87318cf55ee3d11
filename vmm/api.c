// SPDX-License-Identifier: Apache-2.0
/* The functions of vmm.h: they check the state, and turn failures into vmm_error(). */
#include <fcntl.h>

#include "base/units.h"
#include "vmm/check/check.h"
#include "vmm/command/command.h"
#include "vmm/shares.h"
#include "vmm/vm.h"

static _Thread_local struct error last_error;

_Thread_local const struct vmm *current_vm;

struct error *api_error(void)
{
	return &last_error;
}

const char *vmm_version(void)
{
	return VMM_VERSION;
}

const char *vmm_error(void)
{
	return last_error.text;
}

int api_require_new(const struct vmm *vm)
{
	return vm->run.started ? error_set(&last_error, -EBUSY, "the VM has been started already") :
				 0;
}

int api_require_started(const struct vmm *vm)
{
	return vm->run.started ? 0 : error_set(&last_error, -ESRCH, "the VM has not been started");
}

int api_require_outside(const struct vmm *vm)
{
	if (current_vm == vm)
		return error_set(&last_error, -EDEADLK, "a callback cannot wait for its own VM");
	return 0;
}

int vmm_create(struct vmm **result)
{
	struct vmm *vm = malloc(sizeof(*vm));
	int ret = vm ? vm_init(vm, &last_error) : error_no_memory(&last_error);

	if (ret < 0) {
		free(vm);
		vm = NULL;
	}
	*result = vm;
	return ret;
}

void vmm_destroy(struct vmm *vm)
{
	if (vm)
		vm_free(vm);
	free(vm);
}

/* Past the last one, all its members are NULL. */
static struct option describe_option(size_t index)
{
	struct option option;

	return option_at(index, &option) ? option : (struct option){ 0 };
}

const char *vmm_option_name(size_t index)
{
	return describe_option(index).name;
}

const char *vmm_option_argument(size_t index)
{
	return describe_option(index).argument;
}

const char *vmm_option_default(size_t index)
{
	return describe_option(index).fallback;
}

const char *vmm_option_help(size_t index)
{
	return describe_option(index).help;
}

const char *vmm_option_topic(size_t index)
{
	return describe_option(index).topic;
}

int vmm_parse_duration(const char *text, uint64_t *ns)
{
	return parse_duration(text, ns, api_error());
}

int vmm_set_option(struct vmm *vm, const char *name, const char *value)
{
	if (vm->run.started)
		return vm_update_option(vm, name, value, &last_error);
	return config_set(&vm->config, name, value, &last_error);
}

int vmm_add_device(struct vmm *vm, const char *kind, const char *const *settings)
{
	return api_require_new(vm) ?: config_add_device(&vm->config, kind, settings, &last_error);
}

int vmm_get_option(const struct vmm *vm, const char *name, uint64_t *value)
{
	return config_get(&vm->config, name, value, &last_error);
}

int vmm_get_share(const struct vmm *vm, size_t index, const char **dir, const char **guest)
{
	const struct share *share = config_device(&vm->config, &share_kind, index);

	if (!share)
		return error_set(&last_error, -ENOENT, "there is no share%zu", index);
	*dir = share->host_path;
	*guest = share->guest_path;
	return 0;
}

int vmm_check_create(struct vmm_check **result, const char *kernel)
{
	struct vmm_check *check = calloc(1, sizeof(*check));

	*result = check;
	if (!check)
		return error_no_memory(&last_error);
	check_host(check);
	if (kernel)
		check_kernel(check, kernel);
	check_workflows(check);
	check_profiles(check);
	return 0;
}

static void forward_log(void *opaque, enum log_level level, const char *message)
{
	const struct vmm *vm = opaque;

	vm->callbacks.log(vm->callbacks.log_opaque,
			  level == LOG_LEVEL_INFO ? VMM_LOG_INFO : VMM_LOG_WARNING, message);
}

int vmm_set_log_callback(struct vmm *vm, vmm_log_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->callbacks.log = callback;
		vm->callbacks.log_opaque = opaque;
		vm->log = (struct logger){ callback ? forward_log : NULL, vm };
	}
	return ret;
}

int vmm_set_console_callback(struct vmm *vm, vmm_console_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->callbacks.console = callback;
		vm->callbacks.console_opaque = opaque;
	}
	return ret;
}

int vmm_set_metadata_callback(struct vmm *vm, vmm_metadata_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	_Static_assert(VMM_METADATA_MAX_RECEIVED == TCP_MAX_RECEIVED, "vmm.h promises the size");
	if (ret == 0)
		vm->metadata = (struct tcp_service){ callback, opaque };
	return ret;
}

int vmm_start(struct vmm *vm)
{
	return api_require_new(vm) ?: (vm->config.restore ? vm_restore : vm_start)(vm, &last_error);
}

int vmm_console_input(struct vmm *vm, const void *data, size_t size)
{
	return api_require_started(vm) ?: (int)serial_receive(&vm->machine.console, data, size);
}

int vmm_send_sysrq(struct vmm *vm, char key)
{
	int ret = api_require_started(vm);

	if (ret == 0 && (key <= ' ' || key > '~'))
		return error_set(&last_error, -EINVAL,
				 "SysRq has no such key\nsend a letter or a digit; h lists them");
	if (ret == 0 && !serial_receive_break(&vm->machine.console, (uint8_t)key))
		return error_set(&last_error, -EAGAIN,
				 "the guest has not taken the last %d SysRq keys\n"
				 "it is paused, has its interrupts off, or has not opened ttyS0",
				 SERIAL_MAX_BREAKS);
	return ret;
}

int vmm_set_command(struct vmm *vm, const char *const *argv)
{
	return api_require_new(vm) ?: config_set_command(&vm->config, argv, &last_error);
}

int vmm_set_streams(struct vmm *vm, int in, int out, int err)
{
	const int streams[] = { in, out, err };
	int ret = api_require_new(vm);

	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(streams); i++) {
		if (streams[i] != -1 && fcntl(streams[i], F_GETFD) < 0)
			ret = error_errno(&last_error, "cannot use descriptor %d", streams[i]);
	}
	if (ret == 0)
		memcpy(vm->streams, streams, sizeof(streams));
	return ret;
}

static int require_command(const struct vmm *vm)
{
	if (vm->run.started && !vm->command)
		return error_set(&last_error, -ENOENT, "the guest does not have the built-in init");
	return api_require_started(vm);
}

int vmm_signal_command(struct vmm *vm, int signal)
{
	return require_command(vm) ?: command_signal(vm->command, signal, &last_error);
}

int vmm_resize_terminal(struct vmm *vm, unsigned int rows, unsigned int columns)
{
	return require_command(vm) ?: command_resize(vm->command, rows, columns, &last_error);
}

int vmm_get_command_status(struct vmm *vm)
{
	return require_command(vm) ?: command_status(vm->command, &last_error);
}

int vmm_open_exec(struct vmm *vm)
{
	int ret = require_command(vm) ?: api_require_outside(vm);

	return ret < 0 ? ret : command_open_exec(vm->command, &last_error);
}

const char *vmm_get_kept_directory(struct vmm *vm)
{
	return require_command(vm) ? NULL : command_kept_directory(vm->command);
}

const char *vmm_get_kept_profile(struct vmm *vm)
{
	return require_command(vm) ? NULL : command_kept_profile(vm->command);
}

const char *vmm_counter_name(size_t index)
{
	return counter_name(index);
}

int vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value)
{
	int ret = counter_read(vm, name, value);

	if (ret == -ENODATA)
		return error_set(
			&last_error, ret,
			"the guest has not reported %.64s\nit needs --balloon-stats, and its driver",
			name);
	return ret < 0 ? error_set(&last_error, ret, "there is no counter '%.64s'", name) : 0;
}
