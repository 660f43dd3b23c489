"""What secured products say to a stranger.

Headers that name a product or its release are left out, so that a rule about a banner stays silent.
"""

from typing import NamedTuple

from policyql.evaluator.messages import Headers


class Refusal(NamedTuple):
    status: int
    content_type: bytes
    body: bytes


_JSON = b"application/json"

# Recorded from the lab's secured Apache, CouchDB, InfluxDB and Consul, in that order.
RECORDED = (
    Refusal(
        403,
        b"text/html; charset=iso-8859-1",
        b'<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN" "http://www.w3.org/TR/html4/strict.dtd">\n'
        b"<html><head>\n<title>403 Forbidden</title>\n</head><body>\n<h1>Forbidden</h1>\n"
        b"<p>You don't have permission to access this resource.</p>\n</body></html>\n",
    ),
    Refusal(401, _JSON, b'{"error":"unauthorized","reason":"You are not a server admin."}\n'),
    Refusal(401, _JSON, b'{"error":"unable to parse authentication credentials"}\n'),
    Refusal(403, b"text/plain; charset=utf-8", b"Permission denied"),
)
# Written in the manner of Kubernetes, and of the many APIs that refuse with status 200.
WRITTEN = (
    Refusal(
        403,
        _JSON,
        b'{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"forbidden: User '
        b'\\"system:anonymous\\" cannot get path \\"/\\"","reason":"Forbidden","details":{},"code":403}\n',
    ),
    Refusal(
        200,
        _JSON,
        b'{"success":false,"code":401,"msg":"Invalid username or password","data":null,"token":null,'
        b'"result":"error","timestamp":1710763200}',
    ),
)

# The first is recorded from the lab's secured Redis. The others are written, after FTP and STOMP.
TCP_REFUSALS = (
    b"-NOAUTH Authentication required.\r\n",
    b"220 Service ready.\r\n530 Please login with USER and PASS.\r\n",
    b"ERROR\nmessage:Access refused\n\n\0",
)

# Written. Application servers give these to every visitor, signed in or not.
SESSION_COOKIES: Headers = tuple(
    ("Set-Cookie", name + b"=4F7A19C2E85B03D6A1C94E70B25D8F36; Path=/; Secure; HttpOnly; SameSite=Lax")
    for name in (b"JSESSIONID", b"PHPSESSID", b"ASP.NET_SessionId", b"connect.sid", b"sessionid", b"session")
)
