// SPDX-License-Identifier: Apache-2.0
/* The host's side of a command, against an init that the test plays through the console. */
#include "vmm/command/command.h"

#include <fcntl.h>
#include <linux/virtio_console.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "driver.h"
#include "vmm/vm.h"

#define CONTROL_TRANSMIT 3

static struct vmm vm;
static struct error err;
static int reader = -1;

/* Its stdout is @path, or else a pipe from which only the test reads. */
static void start(struct driver *driver, const char *path)
{
	struct job_header header = { 0 };
	int ends[2] = { -1, path ? open(path, O_WRONLY) : -1 };

	require(path || pipe(ends) == 0);
	reader = ends[0];
	require(vm_init(&vm, &err) == 0);
	vm.streams[STDOUT_FILENO] = ends[1];
	vm.loop = driver->loop;
	vm.log = driver->log;
	vm.machine.host = driver->host;
	require(command_create(&vm, &header, (char[PATH_MAX]){ "" }, &err) == 0);
	require(command_start(vm.command, &err) == 0);
	close(ends[1]);
	driver->device = vm.machine.virtio[0];
	driver_start(driver, UINT64_MAX);
}

static int tear_down(void **state)
{
	driver_tear_down(state);
	command_destroy(vm.command);
	run_state_destroy(&vm.run);
	close_fd(&reader);
	return 0;
}

static void transmit(struct driver *driver, int queue, const void *data, uint32_t size)
{
	struct driver_buffer buffer = { driver_alloc(driver, size), size, false };

	if (data)
		memcpy(buffer.data, data, size);
	driver_submit(driver, (uint16_t)queue, &buffer, 1);
	driver_run(driver, 0);
}

static void write_port(struct driver *driver, int port, const void *data, uint32_t size)
{
	transmit(driver, 2 * (port + 1) + 1, data, size);
}

static void say(struct driver *driver, enum message_type type, uint32_t value)
{
	struct message message = { type, value };

	memset(message.text, 'x', sizeof(message.text));
	write_port(driver, PORT_CONTROL, &message, sizeof(message));
}

/* It writes @size bytes and exits with 3. */
static void play_command(struct driver *driver, uint32_t size)
{
	say(driver, MESSAGE_STARTED, 0);
	write_port(driver, PORT_STDOUT, NULL, size);
	for (uint32_t port = PORT_STDOUT; port < PORT_CONTROL; port++) {
		const struct virtio_console_control message = { port, VIRTIO_CONSOLE_PORT_OPEN, 0 };

		transmit(driver, CONTROL_TRANSMIT, &message, sizeof(message));
	}
	say(driver, MESSAGE_ENDED, W_EXITCODE(3, 0));
}

static enum vmm_stop_reason wait_for_stop(struct driver *driver)
{
	for (int i = 0; i < 6000 && vm.run.stop_reason == VMM_STOP_NONE; i++)
		loop_dispatch(&driver->loop, 10, &err);
	return vm.run.stop_reason;
}

static void the_guest_runs_until_its_output_is_read(void **state)
{
	struct driver *driver = *state;
	char buffer[64 * KiB];

	start(driver, NULL);
	assert_int_equal(command_status(vm.command, &err), -ESRCH);
	assert_int_equal(command_signal(vm.command, SIGTERM, &err), -ESRCH);
	play_command(driver, MiB);
	driver_run(driver, 100);
	assert_int_equal(vm.run.stop_reason, VMM_STOP_NONE);

	for (size_t left = MiB; left; driver_run(driver, 0)) {
		ssize_t got = read(reader, buffer, sizeof(buffer));

		require(got > 0);
		left -= (size_t)got;
	}
	assert_int_equal(wait_for_stop(driver), VMM_STOP_POWEROFF);
	assert_int_equal(command_status(vm.command, &err), W_EXITCODE(3, 0));
}

/* The tear-down, like --timeout, then has to stop a copy that waits for the pipe. */
static void a_signal_ends_the_wait_for_a_reader(void **state)
{
	start(*state, NULL);
	play_command(*state, MiB);
	assert_int_equal(command_signal(vm.command, SIGTERM, &err), 0);
	assert_int_equal(wait_for_stop(*state), VMM_STOP_POWEROFF);
	assert_int_equal(command_status(vm.command, &err), W_EXITCODE(0, SIGTERM));
}

static void a_timeout_waits_for_the_files(void **state)
{
	struct driver *driver = *state;

	start(driver, "/dev/null");
	assert_false(command_time_out(vm.command));
	say(driver, MESSAGE_STARTED, 0);
	assert_true(command_time_out(vm.command));
	driver_run(driver, 10);
	assert_int_equal(vm.run.stop_reason, VMM_STOP_NONE);
	play_command(driver, 1);
	assert_int_equal(wait_for_stop(driver), VMM_STOP_TIMEOUT);
}

static void write_file(struct driver *driver, uint64_t offset, const char *text)
{
	struct file_write header = { offset, strlen(text) };

	write_port(driver, PORT_STDOUT, &header, 3);
	write_port(driver, PORT_STDOUT, (char *)&header + 3, sizeof(header) - 3);
	write_port(driver, PORT_STDOUT, text, (uint32_t)strlen(text));
}

static void a_file_takes_seeks_but_none_before_its_start(void **state)
{
	auto_close int file = memfd_create("output", 0);
	char path[32], text[16] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	start(*state, path);
	write_file(*state, 0, "abcd");
	write_file(*state, 1, "X");
	write_file(*state, 4, "e");
	write_file(*state, (uint64_t)-1, "Y");
	play_command(*state, 1);
	assert_int_equal(wait_for_stop(*state), VMM_STOP_ERROR);
	assert_int_equal(read(file, text, sizeof(text)), 5);
	assert_string_equal(text, "aXcde");
}

static void lost_output_is_an_error(void **state)
{
	start(*state, "/dev/full");
	play_command(*state, 1);
	assert_int_equal(wait_for_stop(*state), VMM_STOP_ERROR);
	assert_contains(vm.run.stop_error.text, "cannot write the command's stdout: no space");
}

static void a_hostile_init_fills_no_log(void **state)
{
	struct driver *driver = *state;

	start(driver, NULL);
	for (uint32_t i = 0; i < 100; i++) {
		say(driver, MESSAGE_WARNING, 0);
		say(driver, (enum message_type)(100 + i), 0);
	}
	assert_int_equal(driver->nr_messages, 8);
	say(driver, MESSAGE_FAILED, 0);
	assert_int_equal(vm.run.stop_reason, VMM_STOP_ERROR);
	assert_int_equal(strlen(vm.run.stop_error.text), sizeof((struct message){ 0 }.text) - 1);
}

#define command_test(test) cmocka_unit_test_setup_teardown(test, driver_set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		command_test(the_guest_runs_until_its_output_is_read),
		command_test(a_signal_ends_the_wait_for_a_reader),
		command_test(a_timeout_waits_for_the_files),
		command_test(a_file_takes_seeks_but_none_before_its_start),
		command_test(lost_output_is_an_error),
		command_test(a_hostile_init_fills_no_log),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
