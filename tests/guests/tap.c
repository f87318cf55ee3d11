// SPDX-License-Identifier: Apache-2.0
/*
 * lab-tap NAME QUEUES: make a tap that stays, and that the lab's "user" may attach to.
 * lab-tap NAME QUEUES COMMAND...: run COMMAND with its queues as descriptors 20, 21 and so on.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define USER	 1000UL
#define FIRST_FD 20

int main(int argc, char **argv)
{
	int queues = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

	if (queues < 1)
		errx(2, "usage: lab-tap NAME QUEUES [COMMAND...]");
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
	if (queues > 1)
		request.ifr_flags |= IFF_MULTI_QUEUE;
	for (int i = 0; i < queues; i++) {
		int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

		if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0 || dup2(fd, FIRST_FD + i) < 0)
			err(1, "cannot attach to %s", argv[1]);
	}
	if (argc > 3) {
		execvp(argv[3], argv + 3);
		err(127, "cannot run %s", argv[3]);
	}
	if (ioctl(FIRST_FD, TUNSETOWNER, USER) < 0 || ioctl(FIRST_FD, TUNSETPERSIST, 1UL) < 0)
		err(1, "cannot keep %s", argv[1]);
	return 0;
}
