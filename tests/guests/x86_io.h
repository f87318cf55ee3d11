/* SPDX-License-Identifier: Apache-2.0 */
/* Ports, MSRs and the serial console, for the bare-metal x86 guests. */
#ifndef TESTS_GUESTS_X86_IO_H
#define TESTS_GUESTS_X86_IO_H

#include <stdint.h>

#define SERIAL	  0x3f8
#define SLEEP	  0x600 /* ACPI's sleep control */
#define SLEEP_OFF (5 << 2 | 1 << 5)

static inline void out8(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "d"(port) : "memory");
}

static inline uint8_t in8(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("inb %1, %0" : "=a"(value) : "d"(port));
	return value;
}

static inline uint64_t rdmsr(uint32_t msr)
{
	uint32_t low, high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (uint64_t)high << 32 | low;
}

static inline void wrmsr(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr"
			 :
			 : "c"(msr), "a"((uint32_t)value), "d"((uint32_t)(value >> 32))
			 : "memory");
}

static inline void put(const volatile char *text)
{
	while (*text)
		out8(SERIAL, (uint8_t)*text++);
}

static inline void put_hex(uint64_t value)
{
	put(" ");
	for (int shift = 60; shift >= 0; shift -= 4)
		out8(SERIAL, (uint8_t) "0123456789abcdef"[value >> shift & 0xf]);
}

#endif
