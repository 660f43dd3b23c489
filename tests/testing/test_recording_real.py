"""`try --record` against servers on loopback: the block is pasted into the rule, and has to pass."""

import secrets
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from tests.support import rule_with, run_cli


@contextmanager
def serving(handler):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def recorded(folder, items, address):
    path = folder / "rule.pql"
    path.write_text(rule_with(items))
    tried = run_cli("try", path, address, "--record")
    assert tried.exit_code == 0, tried.stderr
    path.write_text(rule_with(f"{items}\n{tried.stdout}"))
    tested = run_cli("test", path)
    assert tested.exit_code == 0 and "tests: 1 passed" in tested.stdout, tested.stdout
    return tried.stdout + tried.stderr


def test_a_login_with_a_one_time_token(tmp_path):
    tokens = []

    class Login(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.append(secrets.token_hex(8))
            self.reply(200, f"acme_token={tokens[-1]}")

        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.reply(302 if form == {"token": tokens[-1:], "user": ["root"]} else 403, "")

        def reply(self, status, body):
            self.send_response_only(status)
            self.send_header("Set-Cookie", f"session={tokens[-1]}")
            self.end_headers()
            self.wfile.write(body.encode())

    items = """steps login for user in ["ann", "bob", "root"] {
      http page { GET "/" capture token = extract(body, `acme_token=(\\w+)`) }
      http submit { POST "/" form: { "token": token, "user": user } match status == 302 }
    } report user"""
    with serving(Login) as address:
        shown = recorded(tmp_path, items, f"http://{address}")
    assert 'expect user == "root"' in shown
    assert len(tokens) == 3 and [token for token in tokens if token in shown] == []


def test_a_dialogue(tmp_path):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 vault7.corp ready\r\n")
            self.rfile.readline()
            self.wfile.write(b"331 Guest login of vault7\r\n")

    items = r"""tcp login { port: 21 read greeting send: "USER guest\r\n" read prompt
      match greeting startswith "220" and prompt startswith "331 Guest" }"""
    with serving(Greeter) as address:
        shown = recorded(tmp_path, items, address)
    assert 'on tcp when request_turn == 2 { body: "331 Guest' in shown and "vault7" not in shown
