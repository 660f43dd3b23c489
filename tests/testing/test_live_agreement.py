"""`try` and the real nuclei read the same bytes from raw servers, and must see the same."""

import gzip
import socket
import ssl
import struct
import sys
import threading
import time
import tracemalloc
import zlib
from contextlib import ExitStack, contextmanager, suppress

import brotli
import pytest

import policyql
from policyql.engines.live.body import BODY_BYTES, decoded
from policyql.engines.live.server import LiveServer
from policyql.engines.loopback.tls import server_context
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Scan, evaluate
from policyql.evaluator.http.urls import parse_url
from tests.engines.programs import engine
from tests.support import rule_with, run_cli, typed_rule

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = b"first half, second half"
OK = b"HTTP/1.1 200 OK\r\n"
OWN = 'header "Accept-Encoding": "gzip, br"'


def sized(body, *headers, status_line=OK):
    return status_line + b"\r\n".join([*headers, b"Content-Length: %d" % len(body), b"", body])


def coded(coding, body):
    return sized(body, b"Content-Encoding: " + coding)


def typed(charset, body):
    return sized(body, b"Content-Type: text/html; charset=" + charset)


def chunked(body):
    return b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


# Each is what the server sends, then more fields of the step, and how the server behaves.
CASES = {
    "plain": [sized(TEXT)],
    "gzip": [coded(b"gzip", gzip.compress(TEXT))],
    "gzip in capitals": [coded(b"GZIP", gzip.compress(TEXT))],
    "gzip in chunks": [OK + b"Content-Encoding: gzip\r\n" + chunked(gzip.compress(TEXT))],
    "gzip members": [coded(b"gzip", gzip.compress(TEXT[:9]) + gzip.compress(TEXT[9:]))],
    "gzip that the step asked for": [coded(b"gzip", gzip.compress(TEXT) * 2), OWN],
    "gzip of a range": [coded(b"gzip", gzip.compress(TEXT)), 'header "Range": "bytes=0-99"'],
    "gzip that ends early": [coded(b"gzip", gzip.compress(TEXT, 0)[:-12])],
    "gzip with a wrong checksum": [coded(b"gzip", gzip.compress(TEXT)[:-8] + bytes(8))],
    "gzip and then junk": [coded(b"gzip", gzip.compress(TEXT) + TEXT)],
    "gzip and then a line break": [coded(b"gzip", gzip.compress(TEXT) + b"\r\n")],
    "gzip and then junk, asked for": [coded(b"gzip", gzip.compress(TEXT) + TEXT), OWN],
    "not gzip": [coded(b"gzip", TEXT)],
    "not gzip, asked for": [coded(b"gzip", TEXT), OWN],
    "short and not gzip": [coded(b"gzip", b"abc")],
    "empty gzip": [coded(b"gzip", b"")],
    "deflate": [coded(b"deflate", zlib.compress(TEXT))],
    "bare deflate": [coded(b"deflate", zlib.compress(TEXT, wbits=-15))],
    "brotli": [coded(b"br", brotli.compress(TEXT * 900))],
    "brotli that ends early": [coded(b"br", brotli.compress(TEXT, quality=0)[:-4])],
    "brotli and then junk": [coded(b"br", brotli.compress(TEXT) + TEXT)],
    "bad chunk": [OK + b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\nzz\r\n"],
    "chunks that end early": [OK + chunked(TEXT)[:-12]],
    "brotli in capitals": [coded(b"BR", brotli.compress(TEXT))],
    "not brotli": [coded(b"br", b"\xff" * 30)],
    "zstd": [coded(b"zstd", zstd.compress(TEXT))],
    "zstd frames": [coded(b"zstd", zstd.compress(TEXT[:9]) + zstd.compress(TEXT[9:]))],
    "not zstd": [coded(b"zstd", TEXT)],
    "two codings": [coded(b"gzip, br", brotli.compress(gzip.compress(TEXT)))],
    "GBK": [typed(b"GBK", "管理后台".encode("gbk") + b"\x80\xff\x81 \xaa\xa1\x81\x30\x81\x30\xd6")],
    "UTF-8 labelled gb2312": [typed(b"gb2312", "管理后台".encode())],
    "compressed GBK": [
        sized(gzip.compress("后台".encode("gbk")), b"Content-Encoding: gzip", b"Content-Type: a/b;gbk")
    ],
    "windows-1251": [typed(b"Windows-1251", bytes(range(256)))],
    "Shift JIS": [typed(b"shift_jis", "管理".encode("shift_jis"))],
    "chunks": [OK + chunked(TEXT)],
    "chunks and a length": [OK + b"Content-Length: 2\r\n" + chunked(TEXT)],
    "no length": [OK + b"\r\n" + TEXT],
    "HTTP/1.0": [sized(TEXT, status_line=b"HTTP/1.0 200 OK\r\n")],
    "HTTP/1.0 kept alive": [sized(TEXT, b"Connection: keep-alive", status_line=b"HTTP/1.0 200 OK\r\n")],
    "HTTP/1.0 with chunks": [b"HTTP/1.0 200 OK\r\n" + chunked(TEXT)],
    "reset in the body": [OK + b"Content-Length: 99\r\n\r\nabc", "", {"resets": True}],
    "TLS 1.0": [sized(TEXT), "", {"tls": "TLSv1"}],
    "TLS 1.1": [sized(TEXT), "", {"tls": "TLSv1_1"}],
}
pytestmark = pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")


def old_tls(version):
    context = server_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
    return context


@contextmanager
def raw_server(data, tls=None, resets=False):
    """Sends `data` to every client."""
    context = tls and old_tls(tls)

    def answer(connection):
        # nuclei may close a connection whose handshake takes no time at all.
        time.sleep(0.2 if context else 0)
        with context.wrap_socket(connection, server_side=True) if context else connection as connection:
            connection.recv(65536)
            connection.sendall(data)
            if resets:
                time.sleep(0.2)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def serve():
        while listener.fileno() >= 0:
            with suppress(OSError):
                answer(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(1)
        threading.Thread(target=serve, daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"


def reporting_all(fields=""):
    head = r"capture head = hex(extract(headers, `(?s)\n.*`))"
    return rule_with(
        f'http a {{ GET "/" {fields} {head} capture text = "0x" + hex(body) }} report head, text'
    )


@pytest.fixture(scope="module")
def seen():
    """For each case, what `try` and what nuclei reported."""
    nuclei, tried, jobs = engine("nuclei"), [], []
    with ExitStack() as stack:
        for data, *more in CASES.values():
            url = stack.enter_context(raw_server(data, **(more[1] if more[1:] else {})))
            text = reporting_all(*more[:1])
            tried.append(evaluate(typed_rule(text), LiveServer(parse_url(url), 30), Scan(url)).reported)
            jobs.append(Job(policyql.compile(text), url))
        results = run_nuclei(nuclei, jobs)
    assert [result.error for result in results if result.error] == []
    scanned = [dict(value.split("=", 1) for value in result.extracted) for result in results]
    tried = [{name: value.decode() for name, value in each.items()} for each in tried]
    return dict(zip(CASES, zip(tried, scanned, strict=True), strict=True))


def readable(reported):
    """The order of headers is not promised."""
    values = {name: bytes.fromhex(value.removeprefix("0x")) for name, value in reported.items()}
    return values and values | {"head": sorted(values["head"].split(b"\n"))}


@pytest.mark.parametrize("name", CASES)
def test_the_headers_and_the_body_are_those_that_nuclei_sees(seen, name):
    tried, scanned = map(readable, seen[name])
    assert tried == scanned


@pytest.mark.parametrize("name", ["gzip members", "deflate", "zstd frames", "TLS 1.0", "TLS 1.1", "chunks"])
def test_the_text_is_read(seen, name):
    assert readable(seen[name][0])["text"] == TEXT


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (sized(TEXT, status_line=b"HTTP/1.0 200 OK\r\n"), "own status line"),
        (sized(TEXT, status_line=b"HTTP/1.1 200 Fine\r\n"), "own status line"),
        (typed(b"gbk", "后台".encode("gbk")), "converted to UTF-8"),
        (coded(b"br", b"\xff" * 30), "cannot be decompressed"),
        (sized(TEXT), None),
    ],
)
def test_try_says_what_it_cannot_show_and_what_it_changed(data, warning):
    with raw_server(data) as url:
        ran = run_cli("try", "-", url, input=reporting_all())
    said = [line for line in ran.stderr.splitlines() if line.startswith("warning: ")]
    assert [warning in line for line in said] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        (b"gzip", lambda part: gzip.compress(part) * 200),
        (b"deflate", lambda part: zlib.compress(part * 100, 1)),
        (b"br", lambda part: brotli.compress(part * 100, quality=1)),
        (b"zstd", lambda part: zstd.compress(part) * 200),
    ],
)
def test_decompression_is_bounded(coding, compress):
    bomb = compress(bytes(2**20))
    tracemalloc.start()
    body = decoded((("Content-Encoding", coding),), bomb, asked_for_gzip=True).body
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(body) > BODY_BYTES and peak < 5 * BODY_BYTES
