/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The ACPI Machine Language that a DSDT needs (ACPI 6.5, chapters 20 and 6.4). Names have four
 * characters. What opens a block returns a mark, for the call that closes it.
 */
#ifndef ARCH_X86_AML_H
#define ARCH_X86_AML_H

#include "arch/x86/table.h"

size_t aml_scope(struct table_writer *out, const char *path);
size_t aml_device(struct table_writer *out, const char *name);
size_t aml_package(struct table_writer *out, uint8_t nr_elements);
size_t aml_method(struct table_writer *out, const char *name, uint8_t nr_arguments);
/* What follows is done unless the value of @name is 0. */
size_t aml_if(struct table_writer *out, const char *name);
void aml_end(struct table_writer *out, size_t mark);

/* Give a name to the value that follows. */
void aml_name(struct table_writer *out, const char *name);
void aml_integer(struct table_writer *out, uint64_t value);
void aml_string(struct table_writer *out, const char *text);
/* "PNP0501" */
void aml_eisa_id(struct table_writer *out, const char *id);

/* Give a name to a byte of memory, and to the OperationRegion that holds it. */
void aml_byte_at(struct table_writer *out, const char *name, const char *region, uint32_t address);
void aml_store(struct table_writer *out, const char *name, uint64_t value);
void aml_notify(struct table_writer *out, const char *device, uint8_t event);

/* A ResourceTemplate, and what goes into one. */
size_t aml_resources(struct table_writer *out);
void aml_ports(struct table_writer *out, uint16_t base, uint8_t count);
void aml_memory(struct table_writer *out, uint32_t base, uint32_t size);
/* What a bridge passes on: bus 0 alone, and a window of memory. */
void aml_bridge_windows(struct table_writer *out, uint32_t base, uint32_t size);
/* Edge-triggered and active high. */
void aml_interrupt(struct table_writer *out, uint32_t irq);
void aml_end_resources(struct table_writer *out, size_t mark);

#endif
