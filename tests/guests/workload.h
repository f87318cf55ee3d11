/* SPDX-License-Identifier: Apache-2.0 */
/* What the two halves of lab-workload share. */
#ifndef TESTS_GUESTS_WORKLOAD_H
#define TESTS_GUESTS_WORKLOAD_H

#include <stdbool.h>
#include <stdint.h>

bool is_in_hot(uint64_t pc);
bool is_in_cold(uint64_t pc);

/* Decode the SPE data in the perf.data file @path, and print what it holds as a line of JSON. */
int spe_check(const char *path, uint32_t pid);

#endif
