# SPDX-License-Identifier: Apache-2.0
"""What users get: an installed clone, the tarball's Debian packages, and the examples."""

import re
import tempfile
import unittest
from pathlib import Path

from support import tiny
from support.lab import ROOT
from support.shell import STRICT, sh


class FromAClone(unittest.TestCase):
    """Of the last commit, so what has not been committed is not tested here."""

    SECONDS = 150

    @classmethod
    def setUpClass(cls):
        if not (ROOT / ".git").exists():
            raise unittest.SkipTest("this is not a git checkout")
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (cls.directory / "off").write_bytes(tiny.OFF[tiny.NATIVE])
        (cls.directory / "worker").write_bytes(tiny.WORKER[tiny.NATIVE])
        sh(f"""
            git clone -q "file://{ROOT}" clone
            meson setup build clone --prefix "$PWD/prefix" --libdir lib --buildtype debug
            meson install -C build
            meson dist -C build --no-tests
            tar -xf build/meson-dist/vmm-*.tar.xz
            rm -rf clone build
            (cd vmm-*/ && dpkg-buildpackage -b -uc -us)
            for package in *.deb; do dpkg-deb -x "$package" root; done
        """, cls.directory)

    def sh(self, script, check=True):
        paths = "PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib"
        return sh(f"export {paths}\n{script}", self.directory, check)

    def example(self, name, link="$(pkg-config --cflags --libs libvmm)"):
        self.sh(f"cc -std=c99 {STRICT} vmm-*/examples/{name}.c -o {name} {link}")
        return f"./{name}"

    def test_each_installed_command_runs_a_guest(self):
        tiny.require_kvm()
        for command in "prefix/bin/vmm", "root/usr/bin/vmm":
            self.assertIn('"poweroff"', self.sh(f"{command} run --kernel off --stats -"))

    def test_the_static_command_runs_in_an_empty_jail(self):
        tiny.require_kvm()
        if self.sh("unshare -Urm true", check=False):
            self.skipTest("user namespaces are off")
        self.assertIn('"poweroff"', self.sh("""
            mkdir -p jail/dev; touch jail/dev/kvm; cp off root/usr/bin/vmm-static jail
            unshare -Urm sh -c 'mount --bind /dev/kvm jail/dev/kvm &&
                /usr/sbin/chroot jail /vmm-static run --kernel off --stats -'"""))

    def test_the_packages_hold_the_manual_and_the_library(self):
        files = self.sh("find root")
        for name in ("man1/vmm.1.gz", "completions/vmm", "include/vmm.h", "libvmm.so.0\n",
                     "libvmm.a", "libvmm.pc", "examples/minimal.c"):
            self.assertIn(name, files)
        version = self.sh("prefix/bin/vmm version").split()[1]
        self.assertEqual(self.sh("dpkg-deb -f vmm_*.deb Version").strip(), version)

    def test_the_module_is_packaged_for_dkms(self):
        version = self.sh("dpkg-deb -f vmm-spe-dkms_*.deb Version").strip()
        source = f"root/usr/src/vmm-spe-{version}"
        self.assertCountEqual(self.sh(f"ls {source}").split(), ["Kbuild", "dkms.conf", "vmm_spe.c"])
        self.assertIn(f'PACKAGE_VERSION="{version}"', self.sh(f"cat {source}/dkms.conf"))
        self.assertIn("dkms", self.sh("dpkg-deb -f vmm-spe-dkms_*.deb Depends"))

    def test_the_smallest_embedder_shared_and_static(self):
        tiny.require_kvm()
        for link in "$(pkg-config --cflags --libs libvmm)", \
                    "-static $(pkg-config --static --cflags --libs libvmm)":
            self.assertEqual(self.sh(self.example("minimal", link) + " off"), "stopped: poweroff\n")

    def test_the_custom_device(self):
        tiny.require_kvm()
        self.assertEqual(self.sh(self.example("device") + " worker 41 99"), "42\n100\n")

    def test_the_header_in_cxx(self):
        self.assertEqual(self.sh(f"""
            printf '#include <vmm.h>\\nint main() {{ return !vmm_version(); }}\\n' >main.cc
            c++ -std=c++98 {STRICT} main.cc -o cxx $(pkg-config --cflags --libs libvmm)
            ./cxx"""), "")

    def test_only_versioned_vmm_symbols_show(self):
        shared = self.sh("nm -D --defined-only -j prefix/lib/libvmm.so").split()
        self.assertEqual([name for name in shared
                          if not re.fullmatch(r"(vmm_\w+@@)?VMM_[\d.]+", name)], [])
        static = self.sh("nm -g --defined-only -j prefix/lib/libvmm.a").split()
        self.assertEqual({name for name in static if not name.endswith(":")},
                         {name.split("@")[0] for name in shared if "@" in name})

    def test_the_abi_has_only_grown(self):
        self.sh("vmm-*/tools/abi prefix")

    def test_a_changed_abi_is_noticed(self):
        for change in ("s/VMM_STOP_PANIC' value='3'/VMM_STOP_PANIC' value='9'/",
                       "s/vmm_pause/vmm_freeze/g"):
            self.sh(f'sed "{change}" vmm-*/vmm/libvmm.abi >changed')
            self.assertIn(self.sh("BASELINE=changed vmm-*/tools/abi prefix", check=False), (4, 12))
