"""The lab itself, on the system's own nginx, so that nothing is downloaded."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lab import Conda, Instance, Maven, Npm, Product, PyPI, isolation
from lab.address import is_listening
from lab.errors import LabError
from lab.library import PATHS, analysed, rule_named
from lab.proofs import Recorded, recordings_of
from lab.recording import with_recordings
from lab.sources import Source
from lab.trial import running, try_product
from lab.web_server import start_nginx
from policyql.engines.loopback.server import HOST
from policyql.testing.playing import play
from tests.engines import xray
from tests.engines.programs import engine, system_program
from tests.rules.library import xray_files
from tests.support import ROOT

STATUS = "nginx-stub-status"


class OnThisSystem(Source):
    def fetch(self):
        raise LabError("there is nothing to fetch")


def start(box):
    """Shows its status only under the lab's host name, and below a base path."""
    access = "deny all;" if box.state == "secured" else ""
    start_nginx(
        box, f"if ($host = {HOST}) {{ return 421; }} location = /a/nginx_status {{ stub_status; {access} }}"
    )
    return box.http("/a")


def product_with(*instances, start=start):
    engine("nuclei"), system_program("nginx")
    return Product("Sample", OnThisSystem("nginx", "1.0"), start, instances)


def faults_in(trial):
    return [(state, fault.kind, fault.rule) for state, faults in trial.faults.items() for fault in faults]


def test_a_product_is_swept_and_recorded():
    """nginx also shows its version. No instance says so, and the cross-check confirms it."""
    product = product_with(Instance("exposed", fires={STATUS: "path=/nginx_status"}), Instance("secured"))
    trial = try_product(product, list(PATHS), is_isolated=False)
    assert faults_in(trial) == []
    path = PATHS[STATUS]
    before = path.read_text(encoding="utf-8")
    after = with_recordings(path, before, "Sample", trial.recordings[STATUS])
    [rule] = analysed(path, after).rules
    added = set(recordings_of(rule)) - set(recordings_of(rule_named(STATUS)))
    assert added == {Recorded("Sample", "1.0", "exposed", True), Recorded("Sample", "1.0", "secured", False)}
    assert "Sample 1.0" in dict(rule.info.metadata)["tested-on"]
    assert all(play(rule, test, None).passed for test in rule.tests)
    assert with_recordings(path, after, "Sample", trial.recordings[STATUS]) == after
    assert with_recordings(path, after, "Sample", {}) == before


def test_each_kind_of_fault_is_reported():
    product = product_with(
        Instance("unannounced", secures=["git-config"]),
        Instance("announced", secures=["git-config"], also=[STATUS]),
        Instance("not hardened", secures=["nginx-version"], also=[STATUS]),
        Instance("elsewhere", fires={STATUS: "path=/status"}),
        Instance("secured", fires=[STATUS]),
    )
    trial = try_product(product, [STATUS, "nginx-version", "git-config"], is_isolated=False)
    assert faults_in(trial) == [
        ("unannounced", "wrong finding", STATUS),
        ("not hardened", "wrong finding", "nginx-version"),
        ("elsewhere", "wrong evidence", STATUS),
        ("secured", "missed", STATUS),
    ]
    assert STATUS not in trial.recordings


def test_the_xray_runner_agrees_on_a_real_server():
    def start_for_any_host(box):
        start_nginx(box, "location = /nginx_status { stub_status; }" if box.exposed else "")
        return box.http()

    product = product_with(Instance("exposed", fires=[STATUS]), Instance("secured"), start=start_for_any_host)
    [poc] = xray_files(rule_named(STATUS))
    with running(product) as instances, xray.XrayRunner() as runner:
        results = runner.run([xray.Job(poc, f"http://{HOST}:{each.address.port}") for each in instances])
    assert [result.findings for result in results] == [1, 0]


def test_a_product_is_not_root_and_its_children_are_stopped():
    def start_from_a_shell(box):
        assert box.run("id", "-u").strip() != "0"
        server = f"'{sys.executable}' -m http.server --bind {HOST} {box.port}"
        box.start("sh", "-c", f"{server} & wait")
        return box.http()

    with running(product_with(Instance("exposed"), start=start_from_a_shell)) as [(_, sandbox, address)]:
        assert address.get("/").status == 200
    deadline = time.monotonic() + 10
    while is_listening(address.port) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_listening(address.port) and not sandbox.folder.exists()


def test_a_product_that_does_not_start_is_reported_in_its_own_words():
    product = product_with(Instance("exposed"), start=lambda box: start_nginx(box, "nonsense;"))
    with pytest.raises(LabError, match=r'(?s)exposed: .*unknown directive "nonsense"'):
        try_product(product, [STATUS], is_isolated=False)


def test_isolation_leaves_only_loopback_and_notices_a_wider_listener():
    if not (command := isolation.isolating_command()):
        pytest.skip("unshare is not allowed here")
    script = """if True:
        import socket
        from lab import isolation
        isolation.prepare_namespace()
        servers = socket.create_server(("127.0.0.1", 4001)), socket.create_server(("", 4002))
        socket.create_connection(("127.0.0.1", 4001))
        routes = open("/proc/net/route").readlines()[1:]
        print(routes, socket.gethostname(), isolation.ports_beyond_loopback())
    """
    done = subprocess.run([*command, sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "[] localhost [4002]\n", done.stderr


def test_a_product_that_cannot_be_installed_does_not_stop_the_others(tmp_path):
    """With an empty PATH, no installer is found."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "PATH": str(tmp_path)}
    engine("nuclei")
    command = [sys.executable, "-m", "lab", "--quick", "redis", "memcached"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("cannot run apt-cache")) == (1, 2), done.stderr
    assert done.stdout.endswith("0 of 2 products passed\nfailed: memcached, Redis\n")
    assert not list(Path(tmp_path).rglob(".installed"))


@pytest.mark.parametrize(
    ("kind", "packages"),
    [(PyPI, ["flask==3.0.3", "jinja2"]), (Npm, ["vite@latest"]), (Conda, ["etcd"]), (Maven, ["a:b:LATEST"])],
)
def test_a_package_needs_a_version(kind, packages):
    with pytest.raises(ValueError, match="write each of"):
        kind(*packages)
