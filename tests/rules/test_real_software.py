"""Scans real software with the compiled library, once exposed and once secured.

A web server meets every http rule, so one that fires on the wrong product fails too.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from policyql.engines.nuclei.process import run_offline
from tests.engines import xray
from tests.engines.programs import engine
from tests.rules import services, web_servers
from tests.rules.library import PATHS, WRITTEN_ONLY, compiled, software_claimed, speaks_tcp
from tests.support import run_cli

RELEASE = r"release=\d+\.\d+\.\d+"
# For each product: how to start it, and the rules that it draws when exposed, with what they report.
PRODUCTS = {
    "nginx": (
        web_servers.nginx,
        {
            "cors-null-origin": "",
            "cors-reflected-origin": "",
            "directory-listing": "path=/uploads/",
            "git-config": "",
            "host-header-redirect": "",
            "hsts-short-lifetime": "seconds=300",
            "login-page-framing": "path=/",
            "nginx-stub-status": "path=/nginx_status",
            "nginx-version": RELEASE,
            "open-redirect-parameter": "name=next",
            "private-key": "path=/server.key",
        },
    ),
    "Apache": (
        web_servers.apache,
        {
            "apache-server-info": "",
            "apache-server-status": RELEASE,
            "apache-version": RELEASE,
            "directory-listing": "path=/",
            "http-trace": "",
            "webdav-listing": "path=/dav/",
        },
    ),
    "PHP": (
        web_servers.php,
        {
            "php-version": RELEASE,
            "phpinfo-page": f"path=/info.php {RELEASE}",
            "session-cookie-httponly": "cookie=PHPSESSID",
        },
    ),
    "HAProxy": (web_servers.haproxy, {"haproxy-stats": RELEASE}),
    "Prometheus": (services.prometheus, {"go-pprof": "", "prometheus-open": ""}),
    "node exporter": (
        services.node_exporter,
        {"go-expvar": "", "go-pprof": "", "node-exporter-open": RELEASE},
    ),
    "Docker Registry": (services.docker_registry, {"docker-registry-open": ""}),
    "Redis": (services.redis, {"redis-open": RELEASE}),
    "memcached": (services.memcached, {"memcached-open": RELEASE}),
    "NATS": (services.nats, {"nats-open": RELEASE}),
    "OpenSSH": (
        services.openssh,
        {"openssh-package": r"package=OpenSSH_\S+ \w+-\S+", "ssh-weak-algorithms": "algorithm=3des-cbc"},
    ),
}


def on_nuclei(names, targets):
    """One ordinary scan. The batch runner uses a workflow, in which templates share their cookies."""
    files = {f"{name}.yaml": compiled(name, "nuclei") for name in names}
    found, log = run_offline(engine("nuclei"), files, targets, ["-t", ",".join(files)])
    assert f"Templates loaded for current scan: {len(names)}\n" in log
    by_port = {target.rpartition(":")[2]: target for target in targets}
    return [(by_port[each["port"]], each["template-id"], each.get("extracted-results", [])) for each in found]


def on_xray(names, targets):
    scans = [(target, name) for target in targets for name in names]
    with xray.XrayRunner() as runner:
        results = runner.run([xray.Job(compiled(name, "xray"), target) for target, name in scans])
    assert [result for result in results if result.error or result.faults] == []
    return [
        (target, name, [f"{key}={value.decode()}" for key, value in result.reported.items()])
        for (target, name), result in zip(scans, results, strict=True)
        for _ in range(result.findings)
    ]


@pytest.mark.parametrize("scan", [on_nuclei, on_xray])
@pytest.mark.parametrize("product", PRODUCTS)
def test_exposed_software_draws_its_rules_and_secured_software_none(product, scan):
    start, expected = PRODUCTS[product]
    names = list(expected) if any(map(speaks_tcp, expected)) else [n for n in PATHS if not speaks_tcp(n)]
    # Only its owner can enter pytest's tmp_path, and the servers may run as another user.
    with (
        TemporaryDirectory() as first,
        TemporaryDirectory() as second,
        start(Path(first), exposed=True) as exposed,
        start(Path(second), exposed=False) as secured,
    ):
        findings = scan(names, [exposed, secured])
    assert [name for target, name, _ in findings if target == secured] == []
    assert sorted(name for _, name, _ in findings) == sorted(expected)
    for _, name, reported in findings:
        assert re.fullmatch(expected[name], " ".join(sorted(reported))), name


@pytest.mark.parametrize("product", PRODUCTS)
def test_recordings_of_exposed_software_pass_as_tests(product):
    start, expected = PRODUCTS[product]
    with TemporaryDirectory() as folder, start(Path(folder), exposed=True) as target:
        runs = {name: run_cli("try", str(PATHS[name]), target, "--record") for name in expected}
    for name, ran in runs.items():
        assert ran.exit_code == 0 and " fires " in ran.stdout, ran.output
        text = PATHS[name].read_text(encoding="utf-8").rstrip().removesuffix("}") + ran.stdout + "}"
        assert run_cli("test", "-", input=text).exit_code == 0, text


def test_each_rule_says_truly_what_it_was_tested_on():
    tried_on = {
        name: ", ".join(product for product, (_, drawn) in PRODUCTS.items() if name in drawn) or WRITTEN_ONLY
        for name in PATHS
    }
    assert {name: software_claimed(name) for name in PATHS} == tried_on
    assert sum(claim != WRITTEN_ONLY for claim in tried_on.values()) >= 14
