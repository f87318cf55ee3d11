# SPDX-License-Identifier: Apache-2.0
"""What a guest or a client has chosen cannot drive the terminal through vmm's own words."""

import struct

from support import tiny
from support.api import ApiTest

# ESC, then CSI as UTF-8 and as one byte, and letters that must stay
HOSTILE = b"\x1b[2J \xc2\x9b2J \x9b2J gr\xc3\xb6\xc3\x9fe"
SHOWN = r"\x1b[2J \xc2\x9b2J \x9b2J größe"


def guest_that_prints(text):
    if tiny.NATIVE == "x86_64":  # mov dx, 0x3f8; and for each byte: mov al, BYTE; out dx, al
        code = b"".join(struct.pack("3B", 0xb0, byte, 0xee) for byte in text)
        return tiny.bzimage(bytes.fromhex("66baf803") + code + tiny.X86_POWEROFF)
    # mov x1, #0x9000000; and for each byte: mov w0, #BYTE; strb w0, [x1]
    code = [word for byte in text for word in (0x52800000 | byte << 5, 0x39000020)]
    return tiny.arm64_image(0xd2a12001, *code, *tiny.ARM64_POWEROFF)


class TerminalText(ApiTest):
    def test_the_last_words_of_a_guest(self):
        (self.directory / "loud").write_bytes(guest_that_prints(HOSTILE + b"\n"))
        vmm = self.run_guest("--builtin-init", "--", "true", kernel="loud")
        self.assertEqual(vmm.wait(), 125)
        self.assertIn(f"vmm: | {SHOWN}\n", vmm.err)

    def test_a_message_and_its_line_in_the_log(self):
        vmm = self.firecracker("--log-path=log", b"--metadata=" + HOSTILE)
        self.assertEqual(vmm.wait(), 125)
        self.assertIn(SHOWN, vmm.err)
        self.assertIn(SHOWN, (self.directory / "log").read_text())

    def test_findings_as_text_and_as_json(self):
        for options, shown in ((), r"\xc2\x9b2J"), (("--json",), r"\u009b2J"):
            vmm = self.start("check", *options, b"--kernel=" + HOSTILE)
            vmm.wait()
            self.assertIn(shown, vmm.out)
            self.assertNotRegex(vmm.out, "[\x1b\x80-\x9f\ufffd]")
