/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Records with SPE as its input says, with the MMU off. For harness.c, with spe:
 *
 *	cc -c guest_aarch64.S && objcopy -O binary guest_aarch64.o guest
 */
#define DOORBELL	0x20000000
#define BUFFER		0x80800000
#define ITERATIONS	1000000

	.arch armv8.2-a+profile

.macro write_next register
	ldr	x0, [x2], #8
	msr	\register, x0
	isb
.endm

	/* The header of a Linux Image */
	.globl _start
_start:	b	start
	.long 0
	.quad 0, 0x10000, 0, 0, 0, 0
	.ascii "ARM\x64"
	.long 0

start:	mov	x1, #DOORBELL
	adr	x2, input
	str	x2, [x1]

	ldr	x3, [x2, #8]!
	write_next pmbptr_el1
	write_next pmbsr_el1
	write_next pmsirr_el1
	write_next pmsicr_el1
	write_next pmsfcr_el1
	write_next pmsevfr_el1
	write_next pmslatfr_el1
	write_next pmblimitr_el1
	write_next pmscr_el1
	ldr	x0, =ITERATIONS
1:	subs	x0, x0, #1
	b.ne	1b

	msr	pmscr_el1, xzr
	isb
	psb	csync
	dsb	sy
	mrs	x0, pmbptr_el1
	sub	x0, x0, x3
	str	x0, [x1]
	ldr	w0, =0x84000008		/* PSCI SYSTEM_OFF */
	hvc	#0

	.balign 8
input:	.quad (end - input) / 8 - 1
	.quad BUFFER			/* PMBPTR */
	.quad 0				/* PMBSR */
	.quad 256			/* PMSIRR */
	.quad 0, 0, 0, 0		/* PMSICR, and the filters */
	.quad BUFFER + 0x100000 + 1	/* PMBLIMITR, enabled */
	.quad 2				/* PMSCR: sample EL1 */
end:
