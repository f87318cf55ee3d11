/* SPDX-License-Identifier: Apache-2.0 */
/*
 * After its first doorbell it reads an address, maps that to other memory, and reads it again. It
 * rings with what it read first, which is OLD unless a rewind has left the new mapping behind. That
 * is done in user mode, since some hosts emulate a guest's kernel and map nothing for it.
 */
#define DOORBELL    0xe0000000
#define LARGE_PAGE  0x200000
#define PLACE	    0x800000
#define PTE_USER    4
#define OLD	    1
#define NEW	    2

	.globl _start
_start:	mov $0x70000, %esp
	movl $OLD, PLACE
	movl $NEW, PLACE + LARGE_PAGE

	/* The top table is followed by the next, and that by four directories. */
	mov %cr3, %rsi
	mov %rsi, %rdi
	mov $6 * 512, %ecx
1:	orb $PTE_USER, (%rdi)
	add $8, %rdi
	loop 1b
	mov %rsi, %cr3
	lgdt gdtr
	push $0x2b
	push $0x70000
	push $2
	push $0x33
	push $user
	iretq

user:	mov $DOORBELL, %ebx
	mov %eax, (%rbx)
	mov PLACE, %eax
	addl $LARGE_PAGE, 2 * 4096 + 8 * (PLACE / LARGE_PAGE)(%rsi)
	mov PLACE, %ecx
	mov %eax, (%rbx)
	ud2

	.balign 8
gdt:	.quad 0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0
	.quad 0x00cff3000000ffff, 0x00affb000000ffff
gdtr:	.word gdtr - gdt - 1
	.quad gdt
