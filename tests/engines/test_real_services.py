"""The main job, end to end: the command compiles a library rule, and the real nuclei scans real software."""

import subprocess

import pytest

from policyql.engines.nuclei.process import run_offline
from tests.engines.programs import engine, nginx, redis, system_program
from tests.support import POLICYQL, ROOT


def compiled(rule):
    command = [
        *POLICYQL,
        "compile",
        f"rules/{rule}.pql",
        "--target",
        "nuclei",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def scan(rule, target):
    """Gives the template with `-t`, as a user does."""
    findings, log = run_offline(
        engine("nuclei"), {"rule.yaml": compiled(rule)}, [target], ["-t", "rule.yaml"]
    )
    assert "Templates loaded for current scan: 1" in log
    return findings


@pytest.fixture
def site(tmp_path):
    subprocess.run([system_program("git"), "init", "--quiet", tmp_path / "site"], check=True)
    return tmp_path / "site"


def test_a_published_git_folder_is_found(site):
    with nginx(site.parent, f'root "{site}";') as url:
        [finding] = scan("exposures/git-config", url)
    assert (finding["template-id"], finding["matched-at"]) == ("git-config", f"{url}/.git/config")


def test_a_denied_git_folder_is_not(site):
    log = site.parent / "access.log"
    with nginx(site.parent, f'root "{site}"; access_log "{log}"; location ~ /\\.git {{ deny all; }}') as url:
        assert scan("exposures/git-config", url) == []
    assert '"GET /.git/config HTTP/1.1" 403' in log.read_text()


def test_redis_without_a_password_is_found():
    banner = subprocess.run(
        [system_program("redis-server"), "--version"], capture_output=True, text=True, check=True
    )
    with redis() as address:
        [finding] = scan("services/redis-open", address)
    [release] = finding["extracted-results"]
    assert f" v={release.removeprefix('release=')} " in banner.stdout


def test_redis_with_a_password_is_not():
    with redis("--requirepass", "for-this-test") as address:
        assert scan("services/redis-open", address) == []
