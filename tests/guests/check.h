/* SPDX-License-Identifier: Apache-2.0 */
/* For programs that embed the library: end with its error unless a condition holds. */
#ifndef TESTS_GUESTS_CHECK_H
#define TESTS_GUESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <vmm.h>

#define check(condition)                                                                \
	do {                                                                            \
		if (!(condition)) {                                                     \
			printf("line %d: %s: %s\n", __LINE__, #condition, vmm_error()); \
			exit(1);                                                        \
		}                                                                       \
	} while (0)

#endif
