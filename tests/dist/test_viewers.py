# SPDX-License-Identifier: Apache-2.0
"""Profiles of a real guest, in pprof and in a browser."""

import json
import os
import re
import shutil
import subprocess

from support.browser import Browser
from support.profiles import (AS_TEXT, ProfileTest, count, guest, known_profile, read_page,
                              stacks_of)


class Pprof(ProfileTest):
    SECONDS = 3

    def pprof(self, *options: str) -> str:
        if not shutil.which("go"):
            self.skipTest("there is no go on PATH; run tools/setup viewers")
        return subprocess.check_output(["go", "tool", "pprof", *options, "p.pb.gz"], text=True,
                                       cwd=self.directory, stderr=subprocess.STDOUT)

    def test_it_reads_stacks_names_and_labels(self) -> None:
        message = self.record("kernel", self.hostile_symbols(), seconds=0.3, file="p.pb.gz")
        samples = re.findall(r"vmm: (\d+) samples", message)[0]
        self.assertIn(f"of {samples} total", self.pprof("-top", "-sample_index=samples"))
        traces = self.pprof("-traces", "-symbolize=none", "-tagfocus=vcpu=^0$")
        for name in AS_TEXT.values():
            self.assertRegex(traces, r"mode: +kernel\n.*\naddress_space: +0x\w+\n +[\d.]+m?s +" +
                             r"\s+".join(map(re.escape, (name, "split", "guest_main", "_start"))))

    def test_it_lists_lines_and_knows_processes_and_mappings(self) -> None:
        known_profile("timer", self.directory)
        self.assertRegex(self.pprof("-list=^hot$", f"-source_path={os.environ['VMM_BUILD']}"),
                         r"\n +6s +6s +\d+:FUNCTION\(hot\)\n")
        self.assertIn("accounting for 5s,", self.pprof("-top", "-tagfocus=process=tool"))
        self.assertIn("accounting for 2500ms,", self.pprof("-top", "-tagfocus=pid=^101$"))
        raw = self.pprof("-raw")
        self.assertRegex(raw, r"\n1: 0x\w+/0x\w+/0x\w+ /\S+/known-profile [0-9a-f]{40} ")
        self.assertRegex(raw, r"0xffff800080010210 M=\d+ ext4_read")

    def test_it_keeps_functions_apart_that_differ_only_between_brackets(self) -> None:
        known_profile("jit", self.directory)
        self.assertEqual(sorted(re.findall(r" (\S* ?as Drop>::drop)\n", self.pprof("-top"))),
                         ["<High as Drop>::drop", "<Low as Drop>::drop"])

    def test_it_has_the_latency_of_loads(self) -> None:
        known_profile("memory", self.directory)
        self.assertRegex(self.pprof("-top", "-sample_index=latency", "-tagfocus=source=DRAM"),
                         r"cum%\n *297000\w* .* chase\n$")


class Page(ProfileTest):
    SECONDS = 10
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        guest()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, scheme: str = "light") -> None:
        self.browser.open(self.directory / "p.html", scheme)

    def tearDown(self) -> None:
        for trouble in "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening":
            self.assertEqual(self.browser.happened(trouble), [])
        self.assertEqual([each["request"]["url"] for each in
                          self.browser.happened("Network.requestWillBeSent")],
                         [(self.directory / "p.html").as_uri()])

    def widths(self) -> dict[str, float]:
        """Of each frame, in percent of the graph."""
        return dict(self.browser.each(
            ".frame", "[it.ariaLabel, 100 * it.offsetWidth / it.parentNode.offsetWidth]"))

    def test_zoom_and_search(self) -> None:
        self.record("kernel", seconds=0.3, file="p.html")
        stacks = stacks_of(read_page((self.directory / "p.html").read_text()))
        cold = 100 * count(stacks, ";cold$") / stacks.total()
        self.show()
        self.assertAlmostEqual(self.widths()["cold"], cold, delta=0.2)

        self.browser.point_at("[aria-label=cold]", click=True)
        self.assertEqual(self.widths(), dict.fromkeys(
            ("busy", "[kernel]", "_start", "guest_main", "split", "cold"), 100))
        self.browser.point_at("#reset", click=True)
        self.assertAlmostEqual(self.widths()["cold"], cold, delta=0.2)

        self.browser.type("#search", "OLD")
        self.assertEqual(set(self.browser.each(".match", "it.ariaLabel")), {"cold"})
        self.assertAlmostEqual(float(self.browser.each("#matched")[0][8:-1]), cold, delta=0.06)
        self.browser.type("#search", "[")
        self.assertEqual(self.browser.each(".match, #matched"), ["Matched 0.0%"])

    def test_names_stay_text(self) -> None:
        self.record("kernel", self.hostile_symbols(), seconds=0.3, file="p.html")
        self.show()
        self.assertEqual(self.browser.each("td.key")[:2], list(AS_TEXT.values()))
        self.assertIn(AS_TEXT["hot"], self.browser.each(".frame"))
        self.browser.point_at(".frame[aria-label^='</script>']")
        self.assertIn(AS_TEXT["hot"] + "\n", self.browser.each("#tip")[0])
        self.assertEqual(self.browser.each("img"), [])

    def test_the_timeline_has_pins_and_refusals(self) -> None:
        self.record_pebs("p.html")
        self.show()
        refusals = json.loads((self.directory / "stats").read_text())["pin"]["refusals"]
        self.assertIn(f"Refusals {refusals:,}", self.browser.each("#lanes > span"))
        self.assertEqual([bool(self.browser.each(f"#lane-{track} rect"))
                          for track in ("user", "pinned_bytes", "pins", "slides", "refusals")],
                         [True, True, True, False, True])

    def test_an_idle_guest_in_light_and_dark(self) -> None:
        # A halted vCPU uses a CPU only to be sampled.
        self.record("idle", seconds=0.01, file="p.html")
        for scheme, is_bright in ("light", True), ("dark", False):
            self.show(scheme)
            [color] = self.browser.each("body", "getComputedStyle(it).backgroundColor")
            self.assertEqual(int(re.findall(r"\d+", color)[0]) > 128, is_bright)
        if not self.browser.value("$('idle').checked"):
            self.browser.point_at("#idle", click=True)
        self.assertGreater(self.widths()["[idle]"], 50)

    def test_the_choice_of_a_process_and_a_time(self) -> None:
        known_profile("timer", self.directory)
        self.show()
        self.assertEqual(self.browser.each("#processes td")[:3], ["66.7%", "server", "2 processes"])
        self.browser.drag("#lane-user", 0.501, 0.749)
        self.assertEqual(self.browser.each("#from, #to", "it.value"), ["5", "7.5"])
        self.assertAlmostEqual(self.widths()["tool"], 50, delta=0.2)
        self.browser.drag("#lane-user", 0.4, 0.1)
        self.assertNotIn("tool", self.widths())

        self.browser.point_at("#whole", click=True)
        self.browser.point_at("#processes tr:nth-child(2)", click=True)
        self.assertEqual({name: round(width) for name, width in self.widths().items()},
                         {"busy": 100, "tool": 100, "cold": 60, "exe+0x40000": 40})
        self.browser.value("$('process').selectedIndex = 3; $('process').onchange()")
        self.assertEqual(self.browser.each("#process :checked"), ["\u2003server, PID 101"])
        self.browser.point_at("#zoomed")
        self.assertIn("250 samples", self.browser.each("#tip")[0])

    def test_the_inverted_view_and_regular_expressions(self) -> None:
        known_profile("timer", self.directory)
        self.show()
        self.browser.point_at("#inverted", click=True)
        self.assertEqual(self.browser.each(".frame[style*='top: 20px']", "it.ariaLabel"),
                         ["hot", "copy_page", "cold", "exe+0x40000", "vfs_read"])
        self.browser.point_at("[aria-label=copy_page]", click=True)
        self.assertEqual(list(self.widths()),
                         ["busy", "copy_page", "ext4_read", "vfs_read", "serve", "server"])
        for text, share in (("^(hot|cold)$", 60.0), ("_read$", 26.7), ("exe+0x", 13.3)):
            self.browser.value("$('search').value = ''")
            self.browser.type("#search", text)
            self.assertEqual(self.browser.each("#matched"), [f"Matched {share}%"])

    def test_the_memory_view(self) -> None:
        known_profile("memory", self.directory)
        self.show()
        self.assertRegex("|".join(self.browser.each("#sites tr:first-child td")),
                         r"^75.0%\|300\|1,000\|\|chase +known_profile.c:\d+\|app\|"
                         r"\[heap\] +0x10000000")
        self.assertIn("22.5% another core", self.browser.each("#sources")[0])
        self.assertRegex("|".join(self.browser.each("#lines td")),
                         r"0x5040\|False sharing by 2 vCPUs.*\+0x00\|thread 101: bump.*"
                         r"\+0x08\|thread 102: bump.*counters\+0x8$")
        self.assertIn("no stacks", self.browser.each("#remarks")[0])

    def test_a_profile_with_no_samples(self) -> None:
        self.run_to_end("--kernel=off", "--profile=p.html", "--profile-frequency=1", status=0)
        self.show()
        self.assertRegex(self.browser.each("#facts")[0], r"^\d samples")
