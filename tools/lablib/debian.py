# SPDX-License-Identifier: Apache-2.0
"""Debian packages of any suite and architecture, through an apt state of our own."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .report import LabError
from .steps import JOBS, run

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SUITES = ("bookworm", "trixie")


@cache
def system_suite() -> str:
    """The lab's user space is of this system's release, so that it suits its compilers."""
    release = platform.freedesktop_os_release()
    suite = release.get("VERSION_CODENAME", "")
    if suite not in SUITES:
        raise LabError(f"the lab does not support {release['PRETTY_NAME']}",
                       "use Debian 12 or 13, or a container of it")
    return suite


@cache
def _system_sources() -> list[list[str]]:
    """[suite, address] for the system's sources, those known to be Debian's own first."""
    query = ("apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)")
    lines = run(*query, "Origin: Debian") + run(*query, "--no-release-info", "Component: main")
    return [line.split() for line in lines.splitlines() if len(line.split()) == 2]


def _mirror(suite: str) -> str:
    """Security updates have an archive of their own; all other suites share one."""
    suffix = "-security" if suite.endswith("-security") else ""
    names = [name + suffix for name in (system_suite(), "stable", "oldstable")]
    for name, address in _system_sources():
        if name in names:
            return address
    raise LabError(f"cannot find a Debian mirror: apt has no source for {names[0]}",
                   f"add {names[0]} (component main) to the sources in /etc/apt")


class Archive:
    """Some suites of Debian, seen as by a machine of `architecture` with nothing installed."""

    def __init__(self, state: Path, architecture: str, suites: list[str],
                 kind: str = "deb") -> None:
        self._state = state
        for directory in ("lists/partial", "archives/partial", "etc/preferences.d", "download"):
            (state / directory).mkdir(parents=True)
        (state / "status").touch()
        (state / "etc/sources.list").write_text("".join(
            f"{kind} [signed-by={KEYRING}] {_mirror(suite)} {suite} main\n" for suite in suites))
        # The system's apt.conf still applies, for its proxies and credentials; its hooks do not.
        self._config = state / "apt.conf"
        self._config.write_text(f"""
            #clear APT::Update::Pre-Invoke;
            #clear APT::Update::Post-Invoke;
            #clear APT::Update::Post-Invoke-Success;
            #clear APT::Architectures;
            #clear APT::Default-Release;
            APT::Architecture "{architecture}";
            APT::Architectures {{ "{architecture}"; }};
            APT::Install-Recommends "false";
            APT::Sandbox::User "root";
            Acquire::Languages "none";
            Acquire::Retries "3";
            Debug::NoLocking "true";
            Dir::State "{state}";
            Dir::State::Lists "{state}/lists";
            Dir::State::status "{state}/status";
            Dir::Cache "{state}";
            Dir::Cache::archives "{state}/archives";
            Dir::Cache::pkgcache "pkgcache.bin";
            Dir::Etc::SourceList "{state}/etc/sources.list";
            Dir::Etc::SourceParts "{state}/etc/preferences.d";
            Dir::Etc::Preferences "{state}/etc/preferences";
            Dir::Etc::PreferencesParts "{state}/etc/preferences.d";
        """)
        self._apt("apt-get", "update", "--error-on=any")

    @classmethod
    def of_system(cls, state: Path, architecture: str) -> "Archive":
        return cls(state, architecture, [system_suite(), f"{system_suite()}-security"])

    def _apt(self, program: str, *arguments: str) -> str:
        return run(program, "-qq", "-c", self._config, *arguments, cwd=self._state / "download",
                   cure="check the network and the Debian mirror in /etc/apt, then try again")

    def names(self, prefix: str) -> list[str]:
        return self._apt("apt-cache", "pkgnames", prefix).split()

    def unpack(self, package: str, tree: Path) -> None:
        """Unpack the newest version of one package."""
        self._apt("apt-get", "download", package)
        run("dpkg-deb", "-x", next(self._state.glob(f"download/{package}_*.deb")), tree)

    def unpack_file(self, package: str, path: str, tree: Path) -> Path:
        """Unpack one file of a package, and read no further."""
        self._apt("apt-get", "download", package)
        run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x -C "$1" --occurrence "./$2"',
            next(self._state.glob(f"download/{package}_*.deb")), tree, path)
        return tree / path

    def unpack_with_dependencies(self, packages: list[str], tree: Path) -> None:
        """Unpack packages into a tree with a merged /usr, whose links all stay inside it."""
        self._apt("apt-get", "install", "--download-only", "-y", *packages)
        for name in ("bin", "sbin", "lib", "lib64"):
            (tree / "usr" / name).mkdir(parents=True)
            (tree / name).symlink_to(f"usr/{name}")

        def extract(deb: Path) -> None:
            run("bash", "-o", "pipefail", "-c",
                'dpkg-deb --fsys-tarfile "$0" | tar -x -C "$1" --keep-directory-symlink '
                "--no-same-owner --exclude=./usr/share/{doc,man,locale,perl}", deb, tree)

        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(extract, self._state.glob("archives/*.deb")))
        _make_links_relative(tree)

    def unpack_source(self, package: str, tree: Path) -> None:
        """Unpack a source package, with Debian's patches applied, into a new directory."""
        self._apt("apt-get", "source", "--download-only", "--only-source", package)
        description = next(self._state.glob(f"download/{package}_*.dsc"))
        # apt has checked the files against the archive's signature.
        run("dpkg-source", "--no-check", "--no-copy", "-x", description, tree)


def _make_links_relative(tree: Path) -> None:
    for directory, directories, files in os.walk(tree):
        for name in directories + files:
            link = Path(directory, name)
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(tree / target.relative_to("/"), directory))
