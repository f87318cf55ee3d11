/* SPDX-License-Identifier: Apache-2.0 */
/* The names of C++ and Rust, as perf shows them: without the types of a function's parameters. */
#ifndef VMM_PROFILER_DEMANGLE_H
#define VMM_PROFILER_DEMANGLE_H

#include <stddef.h>

/* Put what @symbol stands for in the @size bytes at @name, cut if need be; or else @symbol itself.
 */
void demangle(const char *symbol, char *name, size_t size);

#endif
