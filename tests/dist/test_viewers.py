# SPDX-License-Identifier: Apache-2.0
"""Profiles in pprof and in a browser."""

import json
import re
import shutil
import subprocess

from support.browser import Browser
from support.profiles import AS_TEXT, ProfileTest, count, guest, read_page, stacks_of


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
            self.assertRegex(traces, r"mode: +kernel\n.*\naddress_space: +0x\w+\n +[\d.]+ms +" +
                             r"\s+".join(map(re.escape, (name, "split", "guest_main", "_start"))))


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
        self.run_to_end("--kernel", guest(), "--append=idle", "--timeout=0.5", "--profile=p.html",
                        status=124)
        for scheme, is_bright in ("light", True), ("dark", False):
            self.show(scheme)
            [color] = self.browser.each("body", "getComputedStyle(it).backgroundColor")
            self.assertEqual(int(re.findall(r"\d+", color)[0]) > 128, is_bright)
        if not self.browser.value("$('idle').checked"):
            self.browser.point_at("#idle", click=True)
        self.assertGreater(self.widths()["[idle]"], 50)

    def test_a_profile_with_no_samples(self) -> None:
        self.run_to_end("--kernel=off", "--profile=p.html", "--profile-frequency=1", status=0)
        self.show()
        self.assertRegex(self.browser.each("#facts")[0], r"^\d samples")
