/* SPDX-License-Identifier: Apache-2.0 */
/* The back end for stock kernels: io_uring pins the buffers that are registered with it. */
#ifndef PIN_BACKEND_URING_H
#define PIN_BACKEND_URING_H

#include "pin/backend.h"

struct pin_uring;

/*
 * With @whole, ranges are released just as they were held, and huge pages stay. Otherwise each
 * page is held on its own, and hold() fails with -ENOBUFS beyond 16384 of them.
 */
int pin_uring_create(struct pin_uring **uring, const struct guest_memory *memory, bool whole,
		     struct error *err);
/* Harmless on NULL. */
void pin_uring_destroy(struct pin_uring *uring);

struct pin_backend pin_backend_uring(struct pin_uring *uring);

#endif
