"""How `policyql lsp` and `policyql mcp` end: with the right status, and with no traceback."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import POLICYQL

CLIENT = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}


def send(process, method, **fields):
    body = json.dumps({"jsonrpc": "2.0", "method": method, **fields})
    framed = f"Content-Length: {len(body)}\r\n\r\n{body}" if "lsp" in process.args else f"{body}\n"
    process.stdin.write(framed.encode())
    process.stdin.flush()


@contextmanager
def started(command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A test runner in the background passes on an ignored SIGINT.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*POLICYQL, command], **pipes, **heed) as process:
        try:
            send(process, "initialize", id=1, params=CLIENT if command == "mcp" else {"capabilities": {}})
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def ending(process):
    return process.wait(60), process.stderr.read().decode()


@pytest.mark.parametrize(("shut_down", "status"), [(True, 0), (False, 1)])
def test_exit_has_the_status_that_the_protocol_specifies(shut_down, status):
    with started("lsp") as process:
        document = {"uri": "untitled:a", "languageId": "policyql", "version": 1, "text": ""}
        send(process, "textDocument/didOpen", params={"textDocument": document})
        # Its check is still waiting for a pause in the typing when the server ends.
        change = {"textDocument": {"uri": "untitled:a", "version": 2}, "contentChanges": [{"text": "rule"}]}
        send(process, "textDocument/didChange", params=change)
        if shut_down:
            send(process, "shutdown", id=2)
        send(process, "exit")
        assert ending(process) == (status, "")


@pytest.mark.parametrize("command", ["lsp", "mcp"])
def test_closing_the_input_ends_it(command):
    with started(command) as process:
        process.stdin.close()
        assert ending(process) == (0, "")


@pytest.mark.parametrize("command", ["lsp", "mcp"])
def test_ctrl_c_ends_it_while_the_input_is_open(command):
    with started(command) as process:
        process.send_signal(signal.SIGINT)
        assert ending(process) == (130, "")


@pytest.mark.parametrize(("command", "method"), [("lsp", "shutdown"), ("mcp", "ping")])
def test_a_client_that_vanishes_causes_no_traceback(command, method):
    with started(command) as process:
        process.stdout.close()
        send(process, method, id=2)
        process.stdin.close()
        status, errors = ending(process)
    # 0 if the end of the input is seen before the closed pipe.
    assert status in (0, 141)
    assert "Traceback" not in errors
