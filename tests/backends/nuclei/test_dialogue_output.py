"""What nuclei prints for a dialogue, beside the rule's evidence."""

import socketserver
import threading

import policyql
from policyql.engines.loopback.server import HOST
from policyql.engines.nuclei.batch import Job, run_nuclei
from tests.engines.programs import engine

RULE = r"""
rule acme-dialogue {
  name: "Acme answers" severity: low
  tcp talk {
    read greeting
    send: "HELLO\n"
    read answer
    capture release = extract(greeting, `v(\d+)`)
    match greeting contains "session" and answer contains "acme"
  }
  report release
}
"""


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"v7 session=secret\n")
        self.request.recv(64)
        self.request.sendall(b"acme\n")


def test_a_message_that_is_not_reported_stays_out_of_meta():
    with socketserver.ThreadingTCPServer((HOST, 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        job = Job(policyql.compile(RULE), f"http://{HOST}:{server.server_address[1]}")
        [result] = run_nuclei(engine("nuclei"), [job])
        server.shutdown()
    [finding] = result.findings
    assert finding["extracted-results"] == ["release=7"]
    assert not finding.get("meta")
