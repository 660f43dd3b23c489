"""Whether tests/engines/install keeps a cached program. With no Go on PATH, a rebuild shows as an error."""

import shutil
import subprocess

import pytest

from tests.engines.programs import engine
from tests.support import ROOT


def install(home, name):
    tools = home / "tools"
    tools.mkdir()
    for tool in ("awk", "cat", "cksum", "dirname", "grep", "rm"):
        (tools / tool).symlink_to(shutil.which(tool))
    environment = {"HOME": str(home), "PATH": str(tools)}
    command = [ROOT / "tests/engines/install", name]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("POLICYQL_TEST_NUCLEI", raising=False)
    folder = tmp_path / ".cache/policyql/bin"
    folder.mkdir(parents=True)
    return folder


@pytest.mark.parametrize("name", ["nuclei", "interactsh-server"])
def test_the_pinned_version_is_kept(name, cache, tmp_path):
    (cache / name).symlink_to(engine(name))
    done = install(tmp_path, name)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("name", "module"), [("nuclei", "nuclei/v3"), ("interactsh-server", "interactsh")])
def test_another_version_is_built_again(name, module, cache, tmp_path):
    (cache / name).write_text(f"mod\tgithub.com/projectdiscovery/{module}\tv0.0.1\th1:\n")
    (cache / name).chmod(0o755)
    assert f"building {name} needs Go" in install(tmp_path, name).stderr


def test_a_named_release_is_not_taken_for_another(cache, tmp_path):
    (cache / "nuclei-3.10.0").symlink_to(engine("nuclei"))
    assert "building nuclei-3.10.0 needs Go" in install(tmp_path, "nuclei-3.10.0").stderr


def test_a_runner_of_other_sources_is_built_again(cache, tmp_path):
    (cache / "xray-runner").touch(0o755)
    assert "building xray-runner needs Go" in install(tmp_path, "xray-runner").stderr
