/* SPDX-License-Identifier: Apache-2.0 */
/* The back end of last resort. A locked page stays in RAM, but the host may still move it. */
#ifndef PIN_BACKEND_MLOCK_H
#define PIN_BACKEND_MLOCK_H

#include "pin/backend.h"

/* With @whole, ranges are released just as they were held, and huge pages stay. */
struct pin_backend pin_backend_mlock(struct guest_memory *memory, bool whole);

#endif
