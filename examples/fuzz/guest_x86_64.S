/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Records with PEBS as its input says. For harness.c, with pebs or pebs=model:
 *
 *	cc -nostdlib -static -no-pie -Wl,-N,--no-warn-rwx-segments guest_x86_64.S -o guest
 */
#define DOORBELL	0xe0000000
#define BUFFER		0x800000
#define PATIENCE	10000000	/* TSC cycles */

#define EVTSEL0		0x186
#define GLOBAL_CTRL	0x38f
#define PEBS_ENABLE	0x3f1
#define A_PMC0		0x4c1
#define DS_AREA		0x600

.macro write_msr number, word
	mov	$\number, %ecx
	mov	\word, %eax
	mov	4 + \word, %edx
	wrmsr
.endm

.macro read_tsc
	rdtsc
	shl	$32, %rdx
	or	%rdx, %rax
.endm

	.globl _start
_start:
	mov	$on_gp, %eax
	mov	%ax, idt + 13 * 16
	shr	$16, %eax
	mov	%ax, idt + 13 * 16 + 6
	lidt	idtr
	mov	$DOORBELL, %ebx
	movq	$input, (%rbx)

	mov	index, %rsi
	write_msr DS_AREA, area
	write_msr EVTSEL0, event
	write_msr A_PMC0, counter
	write_msr PEBS_ENABLE, precise
	write_msr GLOBAL_CTRL, enable
	read_tsc
	lea	PATIENCE(%rax), %rdi
1:	cmp	index, %rsi
	jne	2f
	read_tsc
	cmp	%rdi, %rax
	jb	1b

2:	write_msr GLOBAL_CTRL, zero
	write_msr PEBS_ENABLE, zero
	mov	index, %rax
	sub	%rsi, %rax
	mov	%rax, (%rbx)
	mov	$0x600, %dx		/* power off */
	mov	$0x34, %al
	out	%al, %dx

/* Step over a WRMSR that has been refused. */
on_gp:	endbr64
	add	$8, %rsp
	addq	$2, (%rsp)
	iretq

	.balign 8
zero:	.quad 0
input:	.quad (end - input) / 8 - 1
	/* The PEBS half of a DS area */
base:	.quad BUFFER
index:	.quad BUFFER
	.quad BUFFER + 0x10000		/* maximum */
	.quad BUFFER + 0x8000		/* threshold */
	.quad (1 << 48) - 100003	/* reset value */
area:	.quad base - 32
event:	.quad 0x4281d0			/* loads in ring 0 */
counter: .quad (1 << 48) - 100003
precise: .quad 1
enable:	.quad 1
end:

idtr:	.word 14 * 16 - 1
	.quad idt
	.balign 16
idt:	.fill 13 * 16
	.word 0, 0x10, 0x8e00, 0, 0, 0, 0, 0

	.section .note.GNU-stack
