/* SPDX-License-Identifier: Apache-2.0 */
/* The checks of lab-host-abi. Each prints a line of TAP. */
#ifndef TESTS_GUESTS_HOST_ABI_CHECK_H
#define TESTS_GUESTS_HOST_ABI_CHECK_H

#include "vm.h"

__attribute__((format(printf, 2, 3))) void check(bool ok, const char *format, ...);
/* The call that returned @ret failed with @error. */
void check_error(int ret, int error, const char *what);

void check_vcpus(void);
void check_pins(void);

#endif
