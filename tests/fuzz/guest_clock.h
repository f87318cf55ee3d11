/* SPDX-License-Identifier: Apache-2.0 */
/* A clock and timers in the place of base/loop.c's. Time passes only when the input says so. */
#ifndef TESTS_FUZZ_GUEST_CLOCK_H
#define TESTS_FUZZ_GUEST_CLOCK_H

void guest_clock_reset(void);
/* Go to the time of the timer that is due first, if one is due soon, and call its handler. */
void guest_clock_run_next_timer(void);

#endif
