"""Packages of conda-forge."""

from lab.sources import CACHE, Source, pinned, run_tool


class Conda(Source):
    """`Conda("etcd=3.5.21")`. The first package is the product."""

    def __init__(self, *packages: str) -> None:
        name, version = pinned(r"(?P<name>[\w.-]+)=(?P<version>[0-9][\w.]*)", packages, "name=version")
        super().__init__(name, version, packages)
        self._packages = packages

    def fetch(self) -> None:
        # To conda, `=1.2` also means 1.2.3. That suits a companion such as `openjdk=17`, but not the product.
        packages = [f"{self.name}=={self.version}", *self._packages[1:]]
        places = ["--root-prefix", str(CACHE / "conda"), "--prefix", str(self.root)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_tool("micromamba", "create", "--yes", "--quiet", *places, *channel, *packages)
