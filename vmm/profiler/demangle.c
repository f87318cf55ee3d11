// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/demangle.h"

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>

#undef ARRAY_SIZE /* which libiberty has too */
#include "base/util.h"

#define LONGEST_SYMBOL 1025 /* libiberty refuses longer ones, to spare its stack */

struct output {
	char *name;
	size_t length, size;
	jmp_buf full;
};

/* A short symbol can stand for a name of terabytes. The demanglers keep their state on the stack.
 */
static void append(const char *text, size_t length, void *opaque)
{
	struct output *output = opaque;
	size_t taken = min_u64(length, output->size - 1 - output->length);

	memcpy(output->name + output->length, text, taken);
	output->length += taken;
	output->name[output->length] = '\0';
	if (taken < length)
		longjmp(output->full, 1);
}

/* Returns whether @symbol is mangled. */
static bool expand(const char *symbol, struct output *output)
{
	/* What follows an '@' is a version, or "plt". */
	const char *suffix = symbol + strcspn(symbol, "@");
	char bare[LONGEST_SYMBOL];

	snprintf(bare, sizeof(bare), "%.*s", (int)(suffix - symbol), symbol);
	/* Rust's older names are valid C++ too, with a hash at the end. */
	if (!rust_demangle_callback(bare, 0, append, output)) {
		output->length = 0;
		if (!cplus_demangle_v3_callback(bare, 0, append, output))
			return false;
	}
	append(suffix, strlen(suffix), output);
	return true;
}

void demangle(const char *symbol, char *name, size_t size)
{
	struct output output = { name, 0, size };

	*name = '\0';
	if (setjmp(output.full))
		return;
	if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') && expand(symbol, &output))
		return;
	output.length = 0;
	append(symbol, strlen(symbol), &output);
}
