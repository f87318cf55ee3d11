// SPDX-License-Identifier: Apache-2.0
/* Each reason why /dev/kvm cannot be opened gets the cure that fits it. */
#include "kvm/access.h"
#include "unit.h"

static void each_cause_has_its_own_cure(void **state)
{
	static const struct {
		struct kvm_access facts;
		const char *cure, *wrong_cure;
	} cases[] = {
		{ { -EACCES, .mode = 0660, 36, "kvm" }, "usermod -aG kvm", "chgrp" },
		{ { -EACCES, .mode = 0660, 40, "libvirt" }, "usermod -aG libvirt", "-aG kvm" },
		{ { -EACCES, .mode = 0660, 36, "kvm", .will_have_it = true },
		  "newgrp kvm",
		  "usermod" },
		{ { -EACCES, .mode = 0600, 0, "root", .kvm_group_exists = true },
		  "root and its mode 600, so open it to the group kvm: sudo chgrp kvm /dev/kvm",
		  "usermod" },
		{ { -EACCES, .mode = 0660, 0, "root" }, "groupadd -r kvm; sudo chgrp", "-aG root" },
		{ { -EACCES, .mode = 0640, 36, "kvm", true, .kvm_group_exists = true },
		  "chmod 660",
		  "log in" },
		{ { -EACCES, .mode = 0660, 108 }, "--group-add 108", "usermod" },
		{ { -EACCES, .mode = 0660, 65534, "nogroup" }, "keep-groups", "usermod" },
		{ { -EACCES, .mode = 0666, 36, "kvm" }, "AppArmor", "usermod" },
		{ { -EACCES, .mode = 0660, 36, "kvm", true }, "AppArmor", "usermod" },
		{ { -EACCES, true, 0660, 36, "kvm" }, "nodev", "usermod" },
		{ { -EPERM, .mode = 0666 }, "DeviceAllow", "firmware" },
		{ { -EMFILE }, "ulimit -n", "firmware" },
		{ { -ENOENT, .has_driver = true }, "pass the device in", "firmware" },
		{ { -ENODEV, .has_cpu_flags = true, .module = "kvm_amd" },
		  "modprobe kvm_amd",
		  "VT-x" },
		{ { -ENOENT, .is_vm = true, .has_cpu_flags = true }, "nested", "firmware" },
		{ { -ENOENT, .has_cpu_flags = true }, "firmware", "nested" },
		{ { -ENOENT }, "EL2", "VT-x" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err = { "why" };

		kvm_access_add_cure(&cases[i].facts, &err);
		assert_contains(err.text, "why\n");
		assert_contains(err.text, cases[i].cure);
		assert_null(strstr(err.text, cases[i].wrong_cure));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(each_cause_has_its_own_cure) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
