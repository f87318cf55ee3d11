/* SPDX-License-Identifier: Apache-2.0 */
/* The command's API with no guest and no files: each path that it is given is only pretended. */
#ifndef TESTS_FUZZ_API_H
#define TESTS_FUZZ_API_H

#include "fuzz.h"
#include "vmm/cli/firecracker/api.h"

#define FUZZ_SOCKET "api.sock"

/* A process that has been started as Firecracker is, or as `vmm run` is. */
void fuzz_api_begin(struct run *run, bool is_firecracker);
void fuzz_api_end(struct run *run);

#endif
