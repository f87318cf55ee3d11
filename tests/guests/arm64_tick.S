/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Rings its doorbell, and again while the timer's interrupt is active. That ring has the ID that
 * the GIC gave, or SPURIOUS if none came.
 */
#define GICD		0x08000000
#define GICC		0x08010000
#define GICR_SGI	0x0a010000
#define DOORBELL	0x20000000
#define TIMER		27
#define SPURIOUS	1023

	/* The header of a Linux Image */
	.globl _start
_start:	b	start
	.long 0
	.quad 0, 0x10000, 0, 0, 0, 0
	.ascii "ARM\x64"
	.long 0

start:	mov	x1, #DOORBELL
	mov	x2, #GICD
	ldr	x3, =GICC
	mov	w4, #1 << TIMER
	mov	w5, #0xff
	mov	w6, #1
	mrs	x7, id_aa64pfr0_el1
	ubfx	x7, x7, #24, #4		/* 0 for a GICv2 */
	cbz	x7, 1f

	mov	w0, #0x12
	str	w0, [x2]		/* GICD_CTLR */
	ldr	x2, =GICR_SGI
	str	w4, [x2, #0x80]		/* GICR_IGROUPR0 */
	msr	icc_pmr_el1, x5
	msr	icc_igrpen1_el1, x6
	b	2f

1:	str	w6, [x2]		/* GICD_CTLR */
	str	w6, [x3]		/* GICC_CTLR */
	str	w5, [x3, #4]		/* GICC_PMR */

2:	str	w4, [x2, #0x100]	/* ISENABLER0 */
	str	xzr, [x1]

	msr	cntv_cval_el0, xzr
	msr	cntv_ctl_el0, x6
	mov	x8, #1000
poll:	ldr	wzr, [x2, #0x100]	/* an exit, which gives the timer time */
	cbz	x7, 1f
	mrs	x0, icc_iar1_el1
	b	2f
1:	ldr	w0, [x3, #0xc]		/* GICC_IAR */
2:	sub	x8, x8, #1
	cmp	x0, #SPURIOUS
	ccmp	x8, #0, #4, eq
	b.ne	poll
	adr	x8, seen
	str	x0, [x8]
	str	x0, [x1]

	ldr	w0, =0x84000008		/* PSCI's SYSTEM_OFF */
	hvc	#0

	.balign 8
seen:	.quad 0			/* for the rewind to undo */
