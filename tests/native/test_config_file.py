# SPDX-License-Identifier: Apache-2.0
"""Configuration files as people save them, and what is said about those that are wrong."""

import codecs

from support.api import ApiTest

SAMPLE = """{
  "boot-source": {"kernel_image_path": "spin", "boot_args": "name=caf\u00e9\U0001f600"},
  "machine-config": {
    "vcpu_count": 2,
    "mem_size_mib": 64
  },
  "drives": [
    {"drive_id": "a", "path_on_host": "a", "is_root_device": false},
    {"drive_id": "b-2", "path_on_host": "b", "is_root_device": true,
     "rate_limiter": {"ops": {"size": 10,
                              "refill_time": 100}}}
  ],
  "network-interfaces": [], "vsock": null, "pmem": [],
  "options": {"pin-limit": "8M", "rng": true}
}
"""


class ConfigFile(ApiTest):
    def load(self, data, *options):
        for name in "a", "b":
            (self.directory / name).write_bytes(bytes(512))
        (self.directory / "vm.json").write_bytes(data)
        return self.start(*options, "--api-sock", "api.sock", "--config-file", "vm.json")

    def describe(self, data, *options):
        vmm = self.load(data, *options)
        self.assertEqual(vmm.get("/")["state"], "Running")
        config = vmm.get("/vm/config")
        vmm.kill()
        return config

    def test_ordinary_variations_make_the_same_vm(self):
        plain = self.describe(SAMPLE.encode())
        self.assertEqual([drive["drive_id"] for drive in plain["drives"]], ["b-2", "a"])
        self.assertEqual(plain["boot-source"]["boot_args"], "name=caf\u00e9\U0001f600")
        self.assertEqual(plain["machine-config"]["vcpu_count"], 2)
        for name, data in {
                "BOM and CRLF": SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
                "CR and tabs": SAMPLE.replace("\n", "\r").replace("  ", "\t").encode(),
                "blank lines": f"\n\n{SAMPLE}\n \n".encode(),
                "no final newline": SAMPLE.strip().encode(),
                "UTF-16": SAMPLE.encode("utf-16"),
                "UTF-16, big-endian": codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
                "comments": ("// {\n" + SAMPLE.replace("64", '64 /* "b": [ */') + "// z").encode(),
                "last commas": SAMPLE.replace("64", "64,").replace("}}}", "}}},").encode()}.items():
            with self.subTest(name):
                self.assertEqual(self.describe(data), plain)

    def test_the_command_line_wins(self):
        vmm = self.load(SAMPLE.encode(), "run", "--cpus", "3", "--pin-limit", "1M")
        self.assertEqual(vmm.get("/machine-config")["vcpu_count"], 3)
        self.assertEqual(vmm.get("/machine-config")["mem_size_mib"], 64)
        self.assertEqual(vmm.get("/profiling")["pin_limit"], "1M")

    def test_errors_give_the_line_and_the_field(self):
        for old, new, message in (
                ('"spin"', '"none"', "2: boot-source.kernel_image_path: cannot open none"),
                (": 2,", ': "2",', '4: machine-config.vcpu_count: "2" is not a whole number'),
                (": 2,", ": 2", "5: this is not valid JSON"),
                ('"vcpu_count": 2,', "", "3: machine-config.vcpu_count: it is missing"),
                ("mem_size_mib", "mem_size_mb", "5: machine-config.mem_size_mb: there is no such"),
                ("mem_size_mib", "vcpu_count", "5: machine-config.vcpu_count: it is given twice"),
                ("100", "-1", "11: drives[1].rate_limiter.ops.refill_time: -1 is not between"),
                ('"b-2"', '"a"', "9: drives[1].drive_id: an earlier one is 'a' too"),
                ("false", "true", "9: drives[1].is_root_device: the drive 'a' is the root"),
                ('"drives"', '"drive"', "7: drive: there is no such member\n     did you mean"),
                ('"vsock"', '"spe"', "13: spe: there is no such member\n     an option goes"),
                ('"pmem": []', '"pmem": [{}]', "13: pmem[0].id: it is missing"),
                ('"pmem": []', '"pmem": {}', "13: pmem: it is not a list"),
                ('"8M"', '"8 cows"', "14: options.pin-limit: '8 cows' is not a size"),
                ("true}\n}", f"{[1] * 1025}}}}}", "14: options.rng: an option can have at most"),
                ('"rng"', '"config-file"', "14: options.config-file: it can be given only"),
                ("true}\n}", "true}\n}}", "15: this is not valid JSON"),
                (SAMPLE, "", "1: this is not valid JSON")):
            for newline in "\n", "\r\n":
                with self.subTest(message, newline=newline):
                    vmm = self.load(SAMPLE.replace(old, new).replace("\n", newline).encode())
                    self.assertEqual(vmm.wait(), 125)
                    self.assertIn("vmm: vm.json:" + message, vmm.err)

    def test_one_that_is_too_large(self):
        vmm = self.start("run", "--config-file", "/dev/zero")
        self.assertEqual(vmm.wait(), 125)
        self.assertIn("limit of 1048576 bytes", vmm.err)
