// SPDX-License-Identifier: Apache-2.0
/*
 * Check the host ABI of docs/host-abi.md against real KVM. Run it as root on a host with the
 * patches and with swap. It prints TAP. An argument names the one group of checks to run.
 */
#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static int checks, failures;

void check(bool ok, const char *format, ...)
{
	va_list args;

	printf("%s %d - ", ok ? "ok" : "not ok", ++checks);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	failures += !ok;
}

void check_error(int ret, int error, const char *what)
{
	int got = ret < 0 ? errno : 0;

	check(got == error, "%s: %s", what, strerrorname_np(error));
	if (got != error)
		printf("# got %s\n", strerror(got));
}

bool needs_huge_pages(const char *what)
{
	if (PAGE != 4 * KiB)
		check(true, "%s # SKIP with larger pages, a huge page outgrows the guest", what);
	return PAGE == 4 * KiB;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*check)(void);
	} groups[] = {
		{ "vcpus", check_vcpus },     { "answers", check_answers }, { "pins", check_pins },
		{ "sharing", check_sharing }, { "blocks", check_blocks },
	};
	size_t first = 0, end = ARRAY_SIZE(groups);

	if (argc > 1) {
		while (first < end && strcmp(argv[1], groups[first].name) != 0)
			first++;
		if (argc > 2 || first == end) {
			fprintf(stderr,
				"usage: lab-host-abi [vcpus|answers|pins|sharing|blocks]\n");
			return 2;
		}
		end = first + 1;
	}
	setlinebuf(stdout);
	open_kvm();
	check(ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_SPE_PIN) == KVM_ARM_SPE_PIN_VERSION,
	      "the capability has the ABI's version");
	for (size_t i = first; i < end; i++)
		groups[i].check();
	printf("1..%d\n", checks);
	return !!failures;
}
