# SPDX-License-Identifier: Apache-2.0
"""`vmm check` on the lab's hosts."""

import json

import pytest

from support.findings import Findings
from support.lab import LabTest


class InLab(Findings):
    SECONDS = 15
    SCRIPT = """
CHECK="vmm check --json --kernel /guest/kernel"
run user ./as-user 8192 $CHECK
run nobody su nobody -c "$CHECK"
run short ./as-user 1024 $CHECK
echo 2 >/proc/sys/kernel/io_uring_disabled
echo 0 >/proc/sys/user/max_user_namespaces
echo never >/sys/kernel/mm/transparent_hugepage/shmem_enabled
run strict ./as-user 0 $CHECK
"""

    def findings(self, name, status=0):
        return json.loads(self.result(name, status).out)

    def test_the_stock_kernel_lacks_nothing(self):
        findings = self.findings("user")
        self.assert_findings(findings, host_kvm="yes", host_memlock="yes", host_io_uring="yes",
                             host_virtiofsd="yes", host_huge_pages="yes", kernel_init="yes")
        self.assertEqual([name for name, finding in findings.items()
                          if name.startswith("kernel.") and finding["status"] != "yes"], [])

    def test_without_access_to_kvm(self):
        findings = self.findings("nobody", 1)
        self.assert_findings(findings, host_kvm="no", host_pmu="unknown", perf_stat="no")
        self.assertIn("usermod", findings["perf.stat"]["cure"])

    def test_a_strict_host(self):
        self.assert_findings(self.findings("short"), host_memlock="limited")
        findings = self.findings("strict")
        self.assert_findings(findings, host_memlock="no", host_io_uring="no", host_virtiofsd="no",
                             host_huge_pages="limited", perf_mem="no")
        self.assertIn("--memlock=", findings["host.memlock"]["cure"])


class WithSpe(InLab, LabTest):
    def test_everything_works(self):
        self.assert_findings(self.findings("user"), host_spe="yes", host_errata="yes",
                             host_pebs="no", perf_stat="yes", perf_record="yes", perf_mem="yes")

    def test_perf_does_not_know_this_cpus_data_sources(self):
        findings = self.findings("user")
        self.assert_findings(findings, host_sources="limited", perf_c2c="limited")
        self.assertIn("because of host.sources", findings["perf.c2c"]["detail"])


class WithErratum(Findings, LabTest):
    OPTIONS = ("--cpu", "neoverse-n1")
    SECONDS = 10
    SCRIPT = "run check vmm check --json"

    def test_spe_works_and_its_price_is_named(self):
        findings = json.loads(self.result("check").out)
        self.assert_findings(findings, host_spe="yes", host_errata="yes", perf_record="yes")
        self.assertRegex(str(findings["host.errata"]), "Neoverse N1 .* shares no page")

    def test_perf_knows_this_cpus_data_sources(self):
        self.assert_findings(json.loads(self.result("check").out), host_sources="yes",
                             perf_mem="yes", perf_c2c="yes")


@pytest.mark.long
class WithErratumAndStockKernel(Findings, LabTest):
    MACHINE = "arm64"
    OPTIONS, SECONDS, SCRIPT = WithErratum.OPTIONS, WithErratum.SECONDS, WithErratum.SCRIPT

    def test_the_patches_are_the_only_step(self):
        findings = json.loads(self.result("check").out)
        self.assert_findings(findings, host_spe="no", host_errata="yes", perf_record="yes",
                             perf_mem="no")
        self.assertIn("patches in kvm/host", findings["perf.mem"]["cure"])


class WithNoPmu(InLab, LabTest):
    MACHINE = "x86"

    def test_only_software_events(self):
        self.assert_findings(self.findings("user"), host_pmu="no", host_pebs="no", host_spe="no",
                             perf_stat="limited", perf_record="limited", perf_mem="no")
