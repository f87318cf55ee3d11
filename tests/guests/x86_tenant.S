/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A bare-metal guest for fleets. It says "up", and sleeps until its power button is pressed; then
 * it says "down" and powers off. If it has PEBS, it enables a buffer of 1 MiB ten times a second.
 */
#define APIC_BASE	0x01b
#define PEBS_ENABLE	0x3f1
#define DS_AREA		0x600
#define X2APIC_EOI	0x80b
#define X2APIC_SVR	0x80f
#define X2APIC_TIMER	0x832
#define X2APIC_COUNT	0x838
#define X2APIC_DIVIDE	0x83e

#define IOAPIC		0xfec00000
#define BUTTON_PIN	3
#define PERIODIC	0x20000
#define BUFFER		0x800000

#define VECTOR_GP	13
#define VECTOR_TIMER	32
#define VECTOR_BUTTON	33

.macro write_msr number, value
	mov	$\number, %ecx
	mov	$\value, %eax
	xor	%edx, %edx
	wrmsr
.endm

.macro gate vector, handler
	mov	$\handler, %eax
	mov	%ax, idt + \vector * 16
	movl	$0x8e000010, idt + \vector * 16 + 2
	shr	$16, %eax
	mov	%ax, idt + \vector * 16 + 6
.endm

.macro say text, end
	mov	$\text, %esi
	mov	$\end - \text, %ecx
	mov	$0x3f8, %dx
	rep outsb
.endm

	.globl _start
_start:	gate	VECTOR_GP, on_gp
	gate	VECTOR_TIMER, on_timer
	gate	VECTOR_BUTTON, on_button
	lidt	idtr
	mov	$0xff, %al		/* mask the PIC */
	out	%al, $0x21
	write_msr APIC_BASE, 0xfee00d00
	write_msr X2APIC_SVR, 0x1ff
	mov	$IOAPIC, %ebx
	movl	$0x10 + 2 * BUTTON_PIN, (%rbx)
	movl	$VECTOR_BUTTON, 0x10(%rbx)

	write_msr DS_AREA, area
	write_msr PEBS_ENABLE, 1
	cmpb	$0, faulted
	jne	1f
	write_msr X2APIC_DIVIDE, 0xb
	write_msr X2APIC_TIMER, (PERIODIC + VECTOR_TIMER)
	write_msr X2APIC_COUNT, 100000000
1:	say	up, down
	sti
2:	hlt
	jmp	2b

on_timer:
	write_msr PEBS_ENABLE, 1
	write_msr X2APIC_EOI, 0
	iretq

on_button:
	say	down, faulted
	mov	$0x600, %dx
	mov	$0x34, %al
	out	%al, %dx

on_gp:	movb	$1, faulted
	add	$8, %rsp
	addq	$2, (%rsp)
	iretq

	.balign 128
area:	.quad 0, 0, 0, 0, BUFFER, BUFFER, BUFFER + 0x100000, BUFFER + 0x100000
	.fill 64
up:	.ascii "up\n"
down:	.ascii "down\n"
faulted: .byte 0
idtr:	.word (VECTOR_BUTTON + 1) * 16 - 1
	.quad idt
	.balign 16
idt:	.fill (VECTOR_BUTTON + 1) * 16

	.section .note.GNU-stack
