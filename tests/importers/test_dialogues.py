"""An imported tcp template waits where its original does, on the real nuclei."""

import select
import socketserver
import threading
from contextlib import contextmanager

import policyql
from policyql.engines.loopback.server import HOST
from policyql.engines.nuclei.batch import Job, run_nuclei
from tests.engines.programs import engine
from tests.importers.support import imported_text, steps_text, template

GREETED = template("""
    tcp:
      - host: ["{{Hostname}}"]
        inputs: [{read: 4}, {read: 64}, {data: "HELLO\\n"}]
        read-all: true
        matchers: [{type: word, part: raw, words: [acme_welcome]}]
""")


class StrictGreeter(socketserver.BaseRequestHandler):
    """Hangs up on a client that talks before the greeting, as mail servers do."""

    def handle(self):
        if select.select([self.request], [], [], 0.5)[0]:
            return
        self.request.sendall(b"220 ready\n")
        if self.request.recv(64) == b"HELLO\n":
            self.request.sendall(b"acme_welcome\n")


@contextmanager
def greeter():
    with socketserver.ThreadingTCPServer((HOST, 0), StrictGreeter) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://{HOST}:{server.server_address[1]}"
        server.shutdown()


def test_reads_before_a_send_become_one_read():
    assert 'read reply send: "HELLO\\n" match' in steps_text(GREETED)


def test_a_peer_that_insists_on_greeting_first_is_found():
    rule = imported_text(GREETED)
    versions = [GREETED, policyql.compile(rule), policyql.compile(rule.replace("read reply", ""))]
    with greeter() as first, greeter() as second, greeter() as third:
        results = run_nuclei(engine("nuclei"), list(map(Job, versions, (first, second, third))))
    assert [len(result.findings) for result in results] == [1, 1, 0]


def test_a_callback_host_inside_decoded_hex_compiles_back():
    text = template("""
        variables: {opening: "0a0b"}
        tcp:
          - host: ["{{Hostname}}"]
            inputs: [{data: "{{hex_decode(concat(opening, hex_encode('{{interactsh-url}}')))}}"}]
            matchers: [{type: word, part: interactsh_protocol, words: [dns]}]
    """)
    assert "{{interactsh-url}}" in policyql.compile(imported_text(text))
