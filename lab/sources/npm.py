"""Packages of npm."""

from pathlib import Path

from lab.sources import Source, pinned, run_tool


class Npm(Source):
    """`Npm("vite@6.2.2")`. The first package is the product. Install scripts run only with `scripts`."""

    def __init__(self, *packages: str, scripts: bool = False) -> None:
        name, version = pinned(r"(?P<name>@?[\w./-]+)@(?P<version>[0-9][\w.-]*)", packages, "name@version")
        super().__init__(name, version, packages, scripts)
        self._packages, self._scripts = packages, scripts

    def fetch(self) -> None:
        self.root.mkdir()
        (self.root / "package.json").write_text('{"private": true}')
        options = ["--no-audit", "--no-fund", "--no-update-notifier", "--save-exact"]
        options += [] if self._scripts else ["--ignore-scripts"]
        no_telemetry = {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}
        run_tool("npm", "install", *options, *self._packages, cwd=self.root, env=no_telemetry)

    def search_paths(self) -> dict[str, list[Path]]:
        modules = self.root / "node_modules"
        return {"PATH": [modules / ".bin"], "NODE_PATH": [modules]}
