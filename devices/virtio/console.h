/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-console with named ports, each of which is one connection to a stream socket. */
#ifndef DEVICES_VIRTIO_CONSOLE_H
#define DEVICES_VIRTIO_CONSOLE_H

#include "devices/virtio/device.h"

#define CONSOLE_MAX_PORTS 8

/*
 * A side that does not read makes the other wait, and nothing is lost. The end of the socket's data
 * closes the port for the guest. When the guest closes it, the socket gets what was still queued,
 * and then its end.
 */
struct console_port_config {
	const char *name; /* outlives the device */
	int socket;	  /* likewise; the caller closes it */
};

/* The guest learns that the ports are open in their order. */
int virtio_console_create(struct virtio_device **device, const struct device_host *host,
			  const struct console_port_config *ports, unsigned int nr_ports,
			  struct error *err);

#endif
