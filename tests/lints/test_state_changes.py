import pytest

from policyql.lints.state_changes import change_in_http, change_in_stream


@pytest.mark.parametrize(
    "data",
    [
        b"PING\r\n  flushall\r\n",
        b'"\\x46LUSHDB"\r\n',
        b"*4\r\n$6\r\nconfig\r\n$3\r\nSET\r\n$3\r\ndir\r\n$1\r\n/\r\n",
        b"*1\r-$8\r-FLUSHALL--",
        b"EVAL 'return 1' 0\r\n",
        b"LPUSH queue job\r\n",
        b"incr visits 1\r\n",
        b"\x80\x08" + bytes(22),
        b"USER a\r\nRNFR notes\r\n",
        b"Q\0\0\0adrop/**/table\tusers;\0",
        b"DELETE /notes/1 HTTP/1.1\r\n\r\n",
        b"POST / HTTP/1.1\r\nX-HTTP-Method-Override: PUT\r\n\r\n",
    ],
)
def test_a_stream_that_writes(data):
    assert change_in_stream(data)


@pytest.mark.parametrize(
    "data",
    [
        b"INFO server\r\nQUIT\r\n",
        b"*3\r\n$6\r\nCONFIG\r\n$3\r\nGET\r\n$4\r\nsave\r\n",
        b"stats settings\r\n",
        b"USER anonymous\r\nPASS a\r\nSITE HELP\r\n",
        b"CLUSTER INFO\r\n",
        b"GET / HTTP/1.1\r\nSet-Language: en\r\n\r\n",
    ],
)
def test_a_stream_that_reads(data):
    assert change_in_stream(data) is None


@pytest.mark.parametrize(
    ("method", "target", "headers", "body", "change"),
    [
        ("PURGE", b"/", (), b"", b"PURGE"),
        ("GET", b"/", (("x-method-override", b"Delete"),), b"", b"Delete"),
        ("GET", b"/?%5Fmethod=put", (), b"", b"PUT"),
        ("POST", b"/", (), b'{"_method": "\\u0044ELETE"}', b"DELETE"),
        ("GET", b"/ HTTP/1.1\r\n\r\nMOVE /a HTTP/1.1\r\nX:", (), b"", b"move"),
        ("GET", b"/", (("Referer", b"';DROP TABLE users--"),), b"", b"drop table"),
        ("DEBUG", b"/app", (), b"", None),
        ("SET", b"/key", (), b"", b"set"),
        ("POST", b"/login", (), b"payment_method=link&text=delete", None),
        ("GET", b"/?id=1 UNION SELECT 1", (), b"", None),
    ],
)
def test_http(method, target, headers, body, change):
    assert change_in_http(method, target, headers, body) == change
