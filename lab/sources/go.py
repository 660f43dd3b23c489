"""Programs that are built from Go modules."""

from lab.sources import Source, pinned, run_tool


class Go(Source):
    """`Go("example.org/module/cmd/server@v1.2.3")` builds `server`. Further arguments pin other modules."""

    def __init__(self, *packages: str, tags: str = "") -> None:
        name, version = pinned(r"(?P<name>[\w./-]+)@v(?P<version>[0-9][\w.+-]*)", packages, "path@vVERSION")
        super().__init__(name, version.removesuffix("+incompatible"), packages, tags)
        self._packages, self._tags = packages, tags

    def fetch(self) -> None:
        # `go install` would also ask for the module's list of versions, which not every proxy serves.
        self.root.mkdir()
        run_tool("go", "mod", "init", "lab", cwd=self.root)
        run_tool("go", "get", *self._packages, cwd=self.root)
        options = ["-mod=mod", "-buildvcs=false", f"-tags={self._tags}", "-o", "bin/"]
        run_tool("go", "build", *options, self.name, cwd=self.root, env={"CGO_ENABLED": "0"})
