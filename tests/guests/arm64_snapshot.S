/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Leaves a mark in each part of the machine, says "ready", and checks the marks for ever. In each
 * round it reads the next of the 8 sectors of its disk, which start with their numbers. When it
 * gets a key it says "right" and powers off. If a check fails it says "wrong" and a letter.
 * It needs a GICv3 and virtio over MMIO.
 */
#define GICD		0x08000000
#define SERIAL		0x09000000
#define RTC		0x09010000
#define GPIO		0x09020000
#define VIRTIO		0x09100000
#define MARK		0x50
#define WIDE_MARK	0x123456789ab
#define DATE		0x20000000	/* long ago */

	.macro expect condition, letter
	mov	w28, #\letter
	b.\condition 1f
	b	wrong
1:
	.endm

	.macro virtio_write offset, value
	mov	w0, \value
	str	w0, [x23, #\offset]
	.endm

	/* Fill the descriptor at x1, and move on to the next. */
	.macro describe buffer, size, flags, next
	adr	x0, \buffer
	ldr	x2, =\size | \flags << 32 | \next << 48
	stp	x0, x2, [x1], #16
	.endm

	/* The header of a Linux Image */
	.globl _start
_start:	b	start
	.long 0
	.quad 0, 0x10000, 0, 0, 0, 0
	.ascii "ARM\x64"
	.long 0

start:	mov	x19, #GICD
	mov	x20, #SERIAL
	mov	x21, #RTC
	mov	x22, #GPIO
	mov	x23, #VIRTIO
	ldr	x24, =WIDE_MARK
	mov	x25, #0			/* the round */
	mov	x26, #0			/* the last count of the timer */

	mov	x0, #3 << 20
	msr	cpacr_el1, x0
	isb
	mov	v7.d[1], x24
	msr	tpidr_el1, x24
	msr	cntv_cval_el0, x24
	mov	w0, #MARK
	msr	icc_pmr_el1, x0
	strb	w0, [x19, #0x400 + 100]	/* GICD_IPRIORITYR */
	strb	w0, [x20, #7]		/* the scratch register */
	str	w0, [x22, #0x400]	/* GPIODIR */
	mov	w0, #2
	strb	w0, [x20, #4]		/* RTS, without which no key comes */
	mov	w0, #DATE
	str	w0, [x21, #8]		/* RTCLR */

	adr	x1, descriptors
	describe header, 16, 1, 1
	describe sector, 512, 3, 2
	describe status, 1, 2, 0
	virtio_write 0x24, #1		/* VIRTIO_F_VERSION_1 */
	virtio_write 0x20, #1
	virtio_write 0x70, #0xb
	virtio_write 0x38, #4
	adr	x1, descriptors
	virtio_write 0x80, w1
	adr	x1, available
	virtio_write 0x90, w1
	adr	x1, used
	virtio_write 0xa0, w1
	virtio_write 0x44, #1
	virtio_write 0x70, #0xf
	adr	x1, ready_text
	bl	print

round:	ldrb	w27, [x20, #5]		/* a key that is there now is answered after the checks */
	mov	x0, v7.d[1]
	cmp	x0, x24
	expect	eq, 'v'
	mrs	x0, tpidr_el1
	cmp	x0, x24
	expect	eq, 't'
	mrs	x0, cntv_cval_el0
	cmp	x0, x24
	expect	eq, 'c'
	mrs	x0, cntvct_el0
	cmp	x0, x26
	expect	hs, 'n'
	mov	x26, x0
	mrs	x0, icc_pmr_el1
	cmp	x0, #MARK
	expect	eq, 'i'
	ldrb	w0, [x19, #0x400 + 100]
	cmp	w0, #MARK
	expect	eq, 'd'
	ldrb	w0, [x20, #7]
	cmp	w0, #MARK
	expect	eq, 'u'
	ldr	w0, [x22, #0x400]
	cmp	w0, #MARK
	expect	eq, 'g'
	ldr	w0, [x21, #8]
	mov	w1, #DATE
	cmp	w0, w1
	expect	eq, 'r'

	and	x3, x25, #7
	add	x25, x25, #1
	adr	x1, header
	str	x3, [x1, #8]
	adr	x1, available
	dsb	sy
	strh	w25, [x1, #2]
	dsb	sy
	virtio_write 0x50, #0
	adr	x1, used
2:	ldrh	w0, [x1, #2]
	cmp	w0, w25, uxth
	b.ne	2b
	dsb	sy
	ldr	x0, sector
	cmp	x0, x3
	expect	eq, 's'

	tbz	w27, #0, round
	adr	x1, right_text
	bl	print
off:	ldr	w0, =0x84000008		/* PSCI's SYSTEM_OFF */
	hvc	#0

wrong:	adr	x1, wrong_text
	strb	w28, [x1, #6]
	bl	print
	b	off

print:	ldrb	w0, [x1], #1
	cbz	w0, 3f
	strb	w0, [x20]
	b	print
3:	ret

	.ltorg
ready_text:	.asciz "ready\n"
right_text:	.asciz "right\n"
wrong_text:	.asciz "wrong ?\n"

	.balign 16
descriptors:	.skip 4 * 16
available:	.skip 16
used:		.skip 48
header:		.skip 16
sector:		.skip 512
status:		.skip 1
