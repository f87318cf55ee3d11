// SPDX-License-Identifier: Apache-2.0
/*
 * lab-x86-flags: prints RFLAGS as CMPXCHG16B leaves it, or "absent" if the CPU does not offer that
 * instruction. QEMU 7.2 takes an operand of the instruction before for the flags, if the flags were
 * loaded whole just before that, as they are by POPF, IRET and VMRUN.
 */
#include <cpuid.h>
#include <stdio.h>

int main(void)
{
	unsigned int eax, ebx, ecx, edx;
	unsigned long flags, low = 0, high = 0;
	static unsigned __int128 cell;

	if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_CMPXCHG16B))
		return puts("absent") < 0;

	/* The operand has DF and some reserved bits. The stack first steps over the red zone. */
	__asm__ volatile("sub $128, %%rsp; pushfq; popfq;"
			 "cmp $0x40408428, %%rbx; cmpxchg16b %1;"
			 "pushfq; pop %0; cld; add $128, %%rsp"
			 : "=r"(flags), "+m"(cell), "+a"(low), "+d"(high)
			 : "b"(0UL), "c"(0UL)
			 : "cc");
	return printf("%#lx\n", flags) < 0;
}
