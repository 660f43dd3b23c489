"""Debian packages, unpacked and not installed, so that no script of theirs runs and no service starts."""

import os
import re
import tempfile
from pathlib import Path

from lab.errors import LabError
from lab.sources import CACHE, Source, run_tool

# Their files would not fit the system's own loader.
_C_LIBRARY = ("libc6", "libc-bin")
# Containers often keep no index of apt's lists, and each call would spend seconds on a new one.
_INDEX = ("-o", f"Dir::Cache::pkgcache={CACHE}/apt-index", "-o", "Dir::Cache::srcpkgcache=")


class Debian(Source):
    """`Debian("redis-server", "redis-tools", version="7.0.15")`. The first package is the product.

    `version` is the upstream one, since the archive drops a revision when it has a newer one. A whole Debian
    version pins the revision too. Dependencies that the system has are not fetched, so name every package
    whose files the declaration takes from `root`.

    With `overlay`, the software also sees its files in /usr and /etc. That needs the lab's isolation.
    """

    def __init__(self, *packages: str, version: str, overlay: bool = False) -> None:
        super().__init__(packages[0], version, packages)
        self._packages, self._overlay = packages, overlay

    def fetch(self) -> None:
        self.root.mkdir()
        with tempfile.TemporaryDirectory(dir=self.root) as downloads:
            Path(downloads, "partial").mkdir()
            options = ["--download-only", "--reinstall", "--no-install-recommends", "--allow-downgrades"]
            options += ["-o", f"Dir::Cache::archives={downloads}", "-o", "Debug::NoLocking=true"]
            run_tool("apt-get", *_INDEX, "install", "--yes", *options, *self._pinned_packages())
            for archive in sorted(Path(downloads).glob("*.deb")):
                if archive.name.partition("_")[0] not in _C_LIBRARY:
                    run_tool("dpkg-deb", "--extract", archive, self.root)
        self._mend_links()

    def search_paths(self) -> dict[str, list[Path]]:
        libraries = [*self.root.glob("usr/lib/*-linux-*"), *self.root.glob("lib/*-linux-*")]
        return {
            "PATH": [self.root / folder for folder in ("usr/sbin", "usr/bin", "sbin", "bin")],
            "LD_LIBRARY_PATH": [*libraries, self.root / "usr/lib"],
        }

    def overlays(self) -> dict[Path, Path]:
        folders = [name for name in ("usr", "etc") if self._overlay and (self.root / name).is_dir()]
        return {Path("/", name): self.root / name for name in folders}

    def _pinned_packages(self) -> list[str]:
        """The product, and each other named package that has the same version, at that version."""
        offered = _versions_of(self.name)
        wanted = re.compile(rf"([0-9]+:)?{re.escape(self.version)}([-+~.][a-z].*|[-+~].*)?")
        version = next(filter(wanted.fullmatch, offered), None)
        if version is None:
            others = ", ".join(offered) or "none; run `apt-get update`"
            raise LabError(f"apt has no {self.name} {self.version} (it has {others})")
        return [f"{name}={version}" if version in _versions_of(name) else name for name in self._packages]

    def _mend_links(self) -> None:
        """A link may lead to a file that was unpacked, or to one of a dependency that the system has."""
        for link in [path for path in self.root.rglob("*") if path.is_symlink()]:
            folder = Path("/", link.parent.relative_to(self.root))
            on_system = Path(os.path.normpath(folder / link.readlink()))
            unpacked = self.root / on_system.relative_to("/")
            link.unlink()
            link.symlink_to(unpacked if os.path.lexists(unpacked) else on_system)


def _versions_of(package: str) -> list[str]:
    """Newest first."""
    rows = run_tool("apt-cache", *_INDEX, "madison", package).splitlines()
    return [row.split("|")[1].strip() for row in rows if row.endswith("Packages")]
