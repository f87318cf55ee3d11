/* SPDX-License-Identifier: Apache-2.0 */
/* The checks of lab-host-abi. Each prints a line of TAP. */
#ifndef TESTS_GUESTS_HOST_ABI_CHECK_H
#define TESTS_GUESTS_HOST_ABI_CHECK_H

#include "vm.h"

__attribute__((format(printf, 2, 3))) void check(bool ok, const char *format, ...);
/* The call that returned @ret failed with @error. */
void check_error(int ret, int error, const char *what);
/* Are there huge pages of HUGE bytes? If not, this reports that @what is skipped. */
bool needs_huge_pages(const char *what);

void check_vcpus(void);
void check_answers(void);
void check_pins(void);
void check_sharing(void);
void check_blocks(void);

#endif
