# SPDX-License-Identifier: Apache-2.0
"""CPU templates, as a guest on this machine's own KVM sees them."""

import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

from support import tiny
from support.api import Vmm, wait_until
from support.snapshot_file import Snapshot
from support.snapshots import AWAIT_KEY, OPEN_CONSOLE, PairTest

PRINT_EAX = "66baf803" + "ee c1e808" * 4
# At each key: CPUID 1's EAX, CPUID 0x80000001's ECX, and IA32_MISC_ENABLE. PVM lets no monitor
# change leaf 7, so tests/lab/test_snapshot_chain.py looks at that.
ROUND = bytes.fromhex(AWAIT_KEY + "b801000000 0fa2" + PRINT_EAX
                      + "b801000080 0fa2 89c8" + PRINT_EAX + "b9a0010000 0f32" + PRINT_EAX)
GUEST = tiny.bzimage(bytes.fromhex(OPEN_CONSOLE) + ROUND + bytes([0xeb, 254 - len(ROUND)]))

PREFETCHW = 1 << 8
HASWELL, IVY_BRIDGE = 0x306f2, 0x306e4
IS_AMD = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
OWN_NAME, OTHER_NAME = ("T2A", "T2") if IS_AMD else ("T2", "T2A")
CUSTOM = {
    "kvm_capabilities": ["3", "!56"],
    "cpuid_modifiers": [{"leaf": "0x80000001", "subleaf": "0b0", "flags": 0,
                         "modifiers": [{"register": "ecx", "bitmap": "0bx0_xxxx_xxxx"}]}],
    "msr_modifiers": [{"addr": "0x1a0", "bitmap": "0b0"}]}


class Seen(NamedTuple):
    signature: int
    features: int
    misc: int


class Templates(PairTest):
    SECONDS = 3

    def setUp(self) -> None:
        super().setUp()
        (self.directory / "guest").write_bytes(GUEST)

    def look(self, vmm: Vmm) -> Seen:
        self.type(vmm, 1)
        wait_until(lambda: len(self.read("stdout")) >= 12 or vmm.process.poll(), "the guest")
        self.assertEqual(len(self.read("stdout")), 12, vmm.err)
        return Seen(*struct.unpack("<3I", self.read("stdout")))

    def configure(self, *requests: tuple[str, Any]) -> Vmm:
        vmm = self.fresh()
        vmm.put("/boot-source", {"kernel_image_path": "guest"})
        for path, body in requests:
            vmm.put(path, body)
        return vmm

    def seen_after(self, *requests: tuple[str, Any]) -> Seen:
        vmm = self.configure(*requests)
        vmm.put("/actions", {"action_type": "InstanceStart"})
        return self.look(vmm)

    def test_names_and_custom_templates_and_the_later_one_wins(self) -> None:
        def named(name: str) -> tuple[str, Any]:
            return "/machine-config", {"vcpu_count": 1, "mem_size_mib": 64, "cpu_template": name}

        host = self.seen_after()
        custom = Seen(host.signature, host.features & ~PREFETCHW, host.misc - 1)
        self.assertEqual(self.seen_after(named(OWN_NAME), ("/cpu-config", CUSTOM)), custom)
        seen = self.seen_after(("/cpu-config", CUSTOM), named(OWN_NAME))
        self.assertEqual((seen.signature, seen.features & PREFETCHW, seen.misc),
                         (HASWELL, 0, host.misc))
        if not IS_AMD:
            for name, signature in ("C3", IVY_BRIDGE), ("T2S", HASWELL), ("T2CL", HASWELL):
                self.assertEqual(self.seen_after(named(name)).signature, signature)
        vmm = self.configure(named(OTHER_NAME))
        self.assertEqual(vmm.get("/machine-config")["cpu_template"], OTHER_NAME)
        self.assertIn("template is for", vmm.refusal("PUT", "/actions",
                                                     {"action_type": "InstanceStart"}))
        self.assertIn("only for arm64", vmm.refusal("PUT", *named("V1N1")))

        (self.directory / "cpu.json").write_text(json.dumps(CUSTOM))
        (self.directory / "vm.json").write_text(json.dumps(
            {"boot-source": {"kernel_image_path": "guest"}, "cpu-config": "cpu.json"}))
        self.assertEqual(self.look(self.fresh("--config-file", "vm.json")), custom)

    def test_what_is_refused(self) -> None:
        def msr(addr: str, bitmap: str) -> Any:
            return {"msr_modifiers": [{"addr": addr, "bitmap": bitmap}]}

        vmm = self.configure()
        for body, cause in [
                ("cpu.json", "is not an object"), (msr("0x1a0", "0b2"), "not a bitmap"),
                (msr("0x1a0", "0b" + "1" * 65), "up to 64 bits"), (msr("-1", "0b1"), "not a valid"),
                (msr("0x100000000", "0b1"), "not a valid"), (msr("1", "0b1,T2"), "a comma"),
                ({"reg_modifiers": [{"addr": "0x1", "bitmap": "0b1"}]}, "only for arm64")]:
            self.assertIn(cause, vmm.refusal("PUT", "/cpu-config", body))
        leaf = {**CUSTOM["cpuid_modifiers"][0], "leaf": "0x7000",
                "modifiers": [{"register": "eax", "bitmap": "0b1"}]}
        for body, cause in [({"kvm_capabilities": ["9999"]}, "capability 9999"),
                            ({"cpuid_modifiers": [leaf]}, "no such leaf"),
                            (msr("0x12345678", "0b1"), "refuses MSR 0x12345678")]:
            vmm.put("/cpu-config", body)
            self.assertIn(cause, vmm.refusal("PUT", "/actions", {"action_type": "InstanceStart"}))

    def restore_as_if_from(self, other_cpu: dict[tuple[int, int], int], *options: str) -> Vmm:
        """The other CPU differs in these bits of a register of a leaf."""
        vmm = self.fresh("run", "--kernel", "guest", "--builtin-init=false", "--memory", "16M",
                         *options)
        self.look(vmm)
        self.save(vmm, "--stop", "snap")
        vmm.wait()
        snapshot = Snapshot.parse(self.file.read_bytes())
        leaves = snapshot.get("ARCH", "CPID")
        for at in range(4, len(leaves), 28):
            words = list(struct.unpack_from("<7I", leaves, at))
            for (function, register), bits in other_cpu.items():
                words[3 + register] ^= bits if words[:2] == [function, 0] else 0
            struct.pack_into("<7I", leaves, at, *words)
        snapshot.put(leaves, "ARCH", "CPID")
        snapshot.write(self.file)
        return self.fresh("run", "--restore", "snap")

    def test_a_snapshot_moves_to_a_cpu_that_meets_its_template(self) -> None:
        model, pcommit, reserved = {(1, 0): 0x10}, {(7, 1): 1 << 22}, {(1, 2): 1 << 16}
        seen = self.look(self.restore_as_if_from(model | pcommit, "--cpu-template", OWN_NAME))
        self.assertEqual((seen.signature, seen.features & PREFETCHW), (HASWELL, 0))
        for other_cpu, options, cause in [
                (model, (), "model .*, and this is"), (pcommit, (), "lacks the features 0x400000"),
                (model | reserved, ("--cpu-template", OWN_NAME), "lacks the features 0x10000")]:
            vmm = self.restore_as_if_from(other_cpu, *options)
            self.assertEqual(vmm.wait(), 125)
            self.assertRegex(vmm.err, cause)

    def test_but_not_to_one_with_a_flaw_that_the_guest_does_not_expect(self) -> None:
        self.restore_as_if_from({}, "--cpu-template", OWN_NAME).kill()
        snapshot = Snapshot.parse(self.file.read_bytes())
        msrs = snapshot.get("ARCH", "VCPU", "MSRS")
        for at in range(4, len(msrs), 12):
            if msrs[at:at + 4] == b"\x0a\x01\0\0":
                value = int.from_bytes(msrs[at + 4:at + 12], "little")
                lacking = max(bit for bit in range(64) if not value >> bit & 1)
                struct.pack_into("<Q", msrs, at + 4, value | 1 << lacking)
                break
        else:
            self.skipTest("this KVM has no IA32_ARCH_CAPABILITIES")
        snapshot.put(msrs, "ARCH", "VCPU", "MSRS")
        snapshot.write(self.file)
        self.assert_refused("flaws that the guest does not expect")
