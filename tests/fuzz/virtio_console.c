// SPDX-License-Identifier: Apache-2.0
/* virtio-console on sockets, and vmm/command/command.c behind one, with the guest as the built-in
 * init. */
#include <linux/virtio_console.h>
#include <sys/socket.h>

#include "devices/virtio/console.h"
#include "virtio.h"
#include "vmm/command/command.h"
#include "vmm/vm.h"

#define NR_SOCKETS	 2
#define CONTROL_TRANSMIT 3
#define INIT_TRANSMIT	 (2 * (PORT_CONTROL + 1) + 1)

static int sockets[NR_SOCKETS][2];
static struct vmm vm;

static struct virtio_device *create_console(const struct device_host *host,
					    struct fuzz_input *input)
{
	struct console_port_config ports[NR_SOCKETS];
	struct virtio_device *device;
	struct error err;

	for (int i = 0; i < NR_SOCKETS; i++) {
		fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets[i]) == 0);
		setsockopt(sockets[i][0], SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int));
		ports[i] = (struct console_port_config){ "a port's name", sockets[i][0] };
	}
	fuzz_require(virtio_console_create(&device, host, ports, NR_SOCKETS, &err) == 0);
	return device;
}

static void compose(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	struct virtio_console_control control = { 0 };
	struct message message = { 0 };

	if (queue == CONTROL_TRANSMIT) {
		control.id = (uint32_t)take_number(input);
		control.event = fuzz_u8(input) % 8;
		control.value = fuzz_u8(input) & 1;
		request->out_size = sizeof(control);
		memcpy(request->bytes, &control, sizeof(control));
	} else if (queue == INIT_TRANSMIT) {
		message.type = fuzz_u8(input) % 16;
		message.value = take_number(input);
		memset(message.text, fuzz_u8(input), sizeof(message.text));
		request->out_size = sizeof(message);
		memcpy(request->bytes, &message, sizeof(message));
	} else {
		*(queue % 2 ? &request->out_size : &request->in_size) =
			(uint32_t)take_number(input);
	}
}

static void act_on_socket(struct virtio_device *device, struct fuzz_input *input)
{
	static uint8_t bytes[16 * KiB];
	uint8_t how = fuzz_u8(input);
	int socket = sockets[how % NR_SOCKETS][1];
	size_t size = min_u64(take_number(input), sizeof(bytes));

	if (how < 0x80)
		send(socket, bytes, size, MSG_NOSIGNAL);
	else if (how < 0xe0)
		recv(socket, bytes, size, 0);
	else
		shutdown(socket, (int)(size % 3));
}

static void close_sockets(void)
{
	for (int i = 0; i < NR_SOCKETS; i++) {
		close_fd(&sockets[i][0]);
		close_fd(&sockets[i][1]);
	}
}

/* The threads that copy the streams do not look at them, and are not started. */
static struct virtio_device *create_command(const struct device_host *host,
					    struct fuzz_input *input)
{
	struct job_header header = { 0 };
	struct error err;

	fuzz_require(vm_init(&vm, &err) == 0);
	vm.loop = *host->loop;
	vm.log = *host->log;
	vm.machine.host = *host;
	fuzz_require(command_create(&vm, &header, (char[PATH_MAX]){ "" }, &err) == 0);
	return vm.machine.virtio[0];
}

static void act_on_command(struct virtio_device *device, struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input);
	struct error err;

	if (how < 0x80)
		command_signal(vm.command, how, &err);
	else
		command_resize(vm.command, how, (unsigned int)take_number(input), &err);
}

static void finish_command(void)
{
	struct error err;
	int status = command_status(vm.command, &err);

	fuzz_require(status == -ESRCH || status == -EINPROGRESS ||
		     (status >= 0 && status <= UINT16_MAX));
	/* A guest that has not said how its command ended cannot be a success. */
	fuzz_require(vm.run.stop_reason != VMM_STOP_POWEROFF || status >= 0);
	command_destroy(vm.command);
	run_state_destroy(&vm.run);
}

const struct guest_device guest_console = { create_console, compose, act_on_socket,
					    .finish = close_sockets };
const struct guest_device guest_command = { create_command, compose, act_on_command,
					    .finish = finish_command };
