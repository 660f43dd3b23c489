"""Artifacts of a Maven repository."""

from pathlib import Path

from lab.sources import Source, pinned, run_tool

_COORDINATES = r"[\w.-]+:(?P<name>[\w.-]+):(?P<version>[0-9][\w.-]*)(:[\w.-]+){0,2}"
_PARTS = ("groupId", "artifactId", "version", "type", "classifier")
_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"


class Maven(Source):
    """`Maven("group:artifact:version")`. The first artifact is the product.

    Jars go to `root/lib` with their dependencies, and are on the `CLASSPATH`. With a type, as in
    `group:artifact:version:tar.gz[:classifier]`, the file comes alone: a `zip` or `tar.gz` is unpacked in
    `root`, and any other, such as a `war` or a self-contained `jar`, is copied there without its version.
    """

    def __init__(self, *artifacts: str) -> None:
        super().__init__(*pinned(_COORDINATES, artifacts, "group:artifact:version[:type]"), artifacts)
        self._artifacts = [each.split(":") for each in artifacts]

    def fetch(self) -> None:
        self.root.mkdir()
        libraries = [parts for parts in self._artifacts if len(parts) == 3]
        (self.root / "pom.xml").write_text(_project(libraries))
        if libraries:
            self._run("copy-dependencies", "-DoutputDirectory=lib", "-DincludeScope=runtime")
        for parts in self._artifacts:
            if parts not in libraries:
                goal = "unpack" if parts[3] in ("zip", "tar.gz") else "copy"
                artifact = f"-Dartifact={':'.join(parts)}"
                self._run(goal, artifact, f"-DoutputDirectory={self.root}", "-Dmdep.stripVersion")

    def search_paths(self) -> dict[str, list[Path]]:
        return {"CLASSPATH": [self.root / "lib" / "*"]}

    def _run(self, goal: str, *options: str) -> None:
        run_tool("mvn", "--batch-mode", "--quiet", f"{_PLUGIN}:{goal}", *options, cwd=self.root)


def _project(libraries: list[list[str]]) -> str:
    dependencies = "".join(f"<dependency>{_elements(parts)}</dependency>" for parts in libraries)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_elements(['lab', 'lab', '1'])}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )


def _elements(coordinates: list[str]) -> str:
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(_PARTS, coordinates, strict=False))
