/* SPDX-License-Identifier: Apache-2.0 */
/* A level-triggered interrupt line, as a device sees it. */
#ifndef DEVICES_IRQ_H
#define DEVICES_IRQ_H

#include <stdbool.h>

struct irq_line {
	void (*set)(void *opaque, unsigned int number, bool level);
	void *opaque;
	unsigned int number;
	bool level;
};

/* Tells the interrupt controller of changes only. The device serialises its calls. */
static inline void irq_line_set(struct irq_line *line, bool level)
{
	if (line->level != level)
		line->set(line->opaque, line->number, level);
	line->level = level;
}

#endif
