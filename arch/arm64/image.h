/* SPDX-License-Identifier: Apache-2.0 */
/* The header of an arm64 Image, as in Linux's Documentation/arch/arm64/booting.rst. */
#ifndef ARCH_ARM64_IMAGE_H
#define ARCH_ARM64_IMAGE_H

#include "base/error.h"

struct arm64_image {
	uint64_t text_offset; /* where it goes, from a 2 MiB boundary */
	uint64_t size;	      /* in memory, with its BSS; at least that of the file */
	bool is_flat;	      /* it has no header, and is not Linux */
};

/* Check the @size bytes of the file @name. The results are below 4 GiB. */
int arm64_image_parse(struct arm64_image *image, const char *name, const uint8_t *bytes,
		      size_t size, struct error *err);

#endif
