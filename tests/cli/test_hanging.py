"""A command neither waits for ever nor leaves anything behind that does."""

import os
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import POLICYQL, rule_with

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

STEP = 'http page { GET "/a" match body contains "acme_worker_pool" }'


def shell(line):
    Path("a.pql").write_text(rule_with(STEP))
    command = line.replace("policyql ", f"exec {shlex.join(POLICYQL)} ")
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=60)


def make_special_files():
    os.mkfifo("pipe.pql")
    Path("device.pql").symlink_to("/dev/zero")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.pql")


def test_a_search_passes_over_pipes_sockets_and_devices():
    make_special_files()
    os.mkfifo("policyql.toml")
    done = shell("policyql check .")
    assert (done.returncode, done.stderr) == (0, "1 rule checked, nothing to report\n")


def test_those_that_a_glob_names_are_skipped_with_a_note():
    make_special_files()
    done = shell("policyql check --strict *.pql")
    assert (done.returncode, done.stderr.count("note[unreadable-path]: skipped")) == (0, 3)


def test_a_pipe_with_no_writer_is_an_error_if_there_is_nothing_else():
    done = shell("mkfifo pipe.pql; policyql check pipe.pql")
    assert (done.returncode, "nothing writes" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "policyql check <(cat a.pql)",
        "cat a.pql | policyql check /dev/stdin",
        "mkfifo pipe.pql; cat a.pql > pipe.pql & policyql check pipe.pql",
        "mkfifo pipe.pql; (sleep 2.5; cat a.pql) > pipe.pql & policyql check pipe.pql",
    ],
)
def test_a_pipe_with_a_writer_is_read(line):
    assert shell(line).stderr == "1 rule checked, nothing to report\n"


def test_a_test_cannot_wait_on_a_pipe():
    Path("b.pql").write_text(rule_with(STEP + ' test "t" fires { on GET "/a" { body: file("pipe") } }'))
    done = shell("mkfifo pipe; policyql test b.pql")
    assert (done.returncode, "not a regular file" in done.stdout + done.stderr) == (1, True)


BUSY_PARENT = """
import os, time
from policyql.cli.workers import ordered_map

def work(number):
    if number:
        os.write(1, b"working\\n")
        time.sleep(600)

if __name__ == "__main__":
    list(ordered_map(work, range(120), jobs=3))
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(ending):
    Path("parent.py").write_text(BUSY_PARENT)
    parent = subprocess.Popen([POLICYQL[0], "parent.py"], stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert [parent.stdout.readline() for _ in range(3)] == [b"working\n"] * 3
        parent.send_signal(ending)
        # The output ends only when no worker holds it.
        assert (parent.communicate(timeout=30)[0], parent.returncode) == (b"", -ending)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)
