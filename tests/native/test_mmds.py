# SPDX-License-Identifier: Apache-2.0
"""The host's side of the metadata service. test_fleet_devices.py has the guest's."""

from support import api


class Routes(api.ApiTest):
    def test_the_data_is_put_patched_and_read_before_and_after_the_boot(self) -> None:
        vmm = self.firecracker()
        self.assertEqual(vmm.get("/mmds"), {})
        self.assertIn("PUT /mmds first", vmm.refusal("PATCH", "/mmds", {"a": 1}))
        vmm.put("/mmds", {"b": {"c": None, "d": "é"}, "a": [1]})
        vmm.put("/boot-source", {"kernel_image_path": "spin"})
        vmm.put("/actions", {"action_type": "InstanceStart"})
        vmm.patch("/mmds", {"a": None, "b": {"e": 2}})
        self.assertEqual(vmm.get("/mmds"), {"b": {"c": None, "d": "é", "e": 2}})
        self.assertIn("after starting",
                      vmm.refusal("PUT", "/mmds/config", {"network_interfaces": ["a"]}))

    def test_the_limit_holds_for_the_file_and_for_requests(self) -> None:
        (self.directory / "data").write_bytes(b'\xef\xbb\xbf{\r\n  "a": "b"\r\n}\r\n')
        refused = self.firecracker("--metadata", "data", "--mmds-size-limit", "8")
        self.assertEqual(refused.wait(), 125)
        self.assertIn("limit of 8 bytes", refused.err)
        vmm = self.firecracker("--metadata", "data", "--mmds-size-limit", "9")
        self.assertEqual(vmm.request("PATCH", "/mmds", {"c": 1}).status, 413)
        self.assertEqual(vmm.get("/mmds"), {"a": "b"})

    def test_what_could_not_be_served_as_it_was_given_is_refused(self) -> None:
        for number in "NaN", "-Infinity", "1.", "01.5", "1e", 2**64, -2**63 - 1:
            (self.directory / "data").write_text(f'{{"a":\n[{number}]}}')
            refused = self.firecracker("--metadata", "data")
            self.assertEqual(refused.wait(), 125, number)
            self.assertIn("data:2: a[0]: ", refused.err)
        vmm = self.firecracker()
        kept = b'[0,-0.5,1.10,1E+5,0e0,18446744073709551615,-9223372036854775808,true,null,"NaN"]'
        vmm.put("/mmds", kept)
        self.assertIn("no such number", vmm.refusal("PUT", "/mmds", b"NaN"))
        self.assertIn("a: the name has a NUL", vmm.refusal("PUT", "/mmds", {"a\0b": 1}))
        self.assertEqual(vmm.request("GET", "/mmds").data, kept)

    def test_the_configuration_is_checked_and_shown(self) -> None:
        vmm = self.firecracker()
        # Until the boot, any interface of the host passes for a tap.
        vmm.put("/network-interfaces/a", {"iface_id": "a", "host_dev_name": "lo"})
        for change, words in (({"network_interfaces": []}, "is empty"),
                              ({"network_interfaces": ["a", "b"]}, "no interface 'b'"),
                              ({"version": "V3"}, "version"),
                              ({"ipv4_address": "169.254.0.255"}, "link-local"),
                              ({"ipv4_address": "169.254.1.1,mtu=68"}, "link-local")):
            self.assertIn(words, vmm.refusal("PUT", "/mmds/config",
                                             {"network_interfaces": ["a"], **change}))
        vmm.put("/mmds/config", {"network_interfaces": ["a"], "version": "V2"})
        self.assertEqual(vmm.get("/vm/config")["mmds-config"],
                         {"network_interfaces": ["a"], "version": "V2", "imds_compat": False,
                          "ipv4_address": "169.254.169.254"})
