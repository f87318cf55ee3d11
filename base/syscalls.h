/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How code names the system calls that it makes once the sandbox is up. The list stands beside the
 * code, and the sandbox allows the lists of what a VM has.
 */
#ifndef BASE_SYSCALLS_H
#define BASE_SYSCALLS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

struct syscall_rule {
	bool is_valid; /* false at the end of a list */
	int number;
	int argument; /* the index of the one that must equal @value in its low 32 bits, or -1 */
	uint32_t value;
};

/* clang-format off */
#define SYSCALL(name)			     { true, SYS_##name, -1, 0 }
#define SYSCALL_WITH(name, argument, value)  { true, SYS_##name, argument, (uint32_t)(value) }
#define SYSCALL_IOCTL(request)		     SYSCALL_WITH(ioctl, 1, request)
#define SYSCALLS_END			     { false }
/* clang-format on */

#endif
