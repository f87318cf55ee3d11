# SPDX-License-Identifier: Apache-2.0
"""What `vmm check --json` reports."""


class Findings:
    def assert_findings(self, findings, **expected):
        """host_kvm="yes" stands for the status of host.kvm."""
        self.assertEqual({name: findings[name.replace("_", ".", 1)]["status"] for name in expected},
                         expected, findings)
        for name, finding in findings.items():
            self.assertTrue(finding["detail"], name)
            self.assertEqual(finding["cure"] is None, finding["status"] == "yes", (name, finding))
