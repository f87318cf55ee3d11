// SPDX-License-Identifier: Apache-2.0
/*
 * Check the host ABI of docs/host-abi.md against real KVM. Run it as root on a host with the
 * patches and with swap. It prints TAP. With the argument "errata" it checks instead that the
 * host's CPUs are refused.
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

static void test_errata(void)
{
	create_bare();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id), EPERM, "ID on CPUs with errata");
	destroy();
}

int main(int argc, char **argv)
{
	bool errata = argc == 2 && !strcmp(argv[1], "errata");

	if (argc > 1 && !errata) {
		fprintf(stderr, "usage: lab-host-abi [errata]\n");
		return 2;
	}
	setlinebuf(stdout);
	open_kvm();
	check(ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_SPE_PIN) == KVM_ARM_SPE_PIN_VERSION,
	      "the capability has the ABI's version");

	if (errata) {
		test_errata();
	} else {
		check_vcpus();
		check_pins();
	}
	printf("1..%d\n", checks);
	return !!failures;
}
