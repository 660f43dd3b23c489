"""Which requests change their target: the one definition, for the lints and for what a model may send.

It knows writes by their words, so it cannot tell what an ordinary GET or POST does. Each function gives the
method or the words that show the write, or None.
"""

import re
from collections.abc import Iterator
from typing import assert_never

from policyql.evaluator.messages import Headers, HttpMessage, Message, TcpMessage, TlsMessage
from policyql.lints.samples import url_decoded


def _any_word(words: bytes) -> bytes:
    return b"(%b)" % b"|".join(words.split())


_WRITING_METHOD = _any_word(
    b"""put patch delete mkcol move copy proppatch lock unlock mkcalendar mkactivity mkworkspace merge checkin
    checkout uncheckout bind unbind rebind link unlink acl purge ban"""
)
_OVERRIDE_HEADER = r"(?i)x[-_](?:http[-_])?method(?:[-_]override)?"
# In a query, a form, JSON, a multipart body or a header line.
_OVERRIDE = (
    rb"""(?:(?<![a-z0-9])_method|\bx[-_](?:http[-_])?method(?:[-_]override)?)["']?[\s=:]{1,8}["']?%b\b"""
    % _WRITING_METHOD
)
# Not only at the start of a line, since it may follow the body of another request.
_REQUEST_LINE = rb"%b[ \t]{1,8}\S{1,2048}[ \t]{1,8}http/[0-9]" % _WRITING_METHOD
_STATEMENT = (
    rb"(?:(?:drop|truncate|create|alter) (?:table|database|keyspace|schema|user|role|index|view|function"
    rb"|procedure|trigger|extension)|delete from|(?:insert|replace) into|update [\w.`\"]{1,64} set"
    rb"|grant all|set global|alter system|into (?:out|dump)file|rm -[rf]{1,2}) "
)
_SQL_GAP = rb"(?:\s|/\*[^*]{0,64}\*/)+"
_UPLOAD = rb'content-disposition: ?form-data;[^\n]{0,200}?(filename=)"[^"]'
_NEW_PASSWORD = rb"""\b(new[_-]?pass(?:word|wd)?[12]?)["']?\ ?[=:>]"""
# A script can do anything, so `eval` counts. `\x20` is the space within a command.
_REDIS_COMMAND = _any_word(
    rb"""flushall flushdb swapdb shutdown save bgsave bgrewriteaof failover slaveof replicaof migrate
    debug\x20[a-z-]+ restore(?:-asking)? eval(?:sha)? fcall s?publish config\x20(?:set|rewrite|resetstat)
    acl\x20(?:setuser|deluser|load|save) module\x20(?:load|loadex|unload) script\x20(?:load|flush|kill)
    function\x20(?:load|delete|flush|restore|kill) client\x20(?:kill|pause) (?:slowlog|latency)\x20reset
    sentinel\x20(?:set|remove|monitor|failover|reset|config)
    cluster\x20(?!info|nodes|slots|shards|myid|help|keyslot)\w+ sort\x20[^\n]{1,200}\x20store
    p?set(?:ex|nx|bit|range)? mset(?:nx|ex)? get(?:set|del|ex) del(?:ex)? unlink rename(?:nx)? copy move
    h?p?expire(?:at)? h?persist append h?(?:incr|decr)(?:by|byfloat)? bitop bitfield hm?set(?:nx|ex)?
    h(?:get)?del hgetex [lr]pushx? b?[lr]pop(?:lpush)? b?lmove b?[lz]mpop l(?:set|rem|trim|insert)
    s(?:add|rem|pop|move) [sz](?:union|inter|diff|range)store z(?:add|incrby) zrem\w* b?zpop(?:min|max)
    x(?:add|del|trim|ack|group|setid|claim|autoclaim|readgroup) pf(?:add|merge) geo(?:add|searchstore)
    json\.(?:set|del)"""
)
# Of memcached, FTP, SMTP and HTTP itself.
_LINE_COMMAND = _any_word(
    rb"""flush_all set add replace append prepend cas delete incr decr touch gats? m[sda] verbosity
    cache_memlimit slabs\x20(?:reassign|automove) stats\x20reset shutdown
    stor stou appe dele x?mkd x?rmd rnfr rnto mfmt site\x20(?!help)\w+ data bdat put patch"""
)
_AT_LINE_START = rb"(?m)^[^\S\n]*%b(?![^\s\0])"
# The magic byte, and the opcodes that store, delete, count or flush.
_MEMCACHED_WRITE = rb"\x80[\x01-\x06\x08\x0e\x0f\x11-\x16\x18-\x1a\x1c-\x1e]..[\x00-\x14]\0\0\0"
# Redis does not look at the byte after a carriage return.
_ARRAY = re.compile(rb"(?s)\*([0-9]{1,7})\r.")
_BULK = re.compile(rb"(?s)\$([0-9]{1,9})\r.")


def change_in_message(message: Message) -> bytes | None:
    match message:
        case HttpMessage():
            return change_in_http(message.method, message.target, message.headers, message.body)
        case TcpMessage():
            return change_in_stream(message.data)
        case TlsMessage():
            return None
        case _:
            assert_never(message)


def change_in_http(method: str, target: bytes, headers: Headers, body: bytes) -> bytes | None:
    overrides = [value.strip() for name, value in headers if re.fullmatch(_OVERRIDE_HEADER, name)]
    for each in (method.encode(), *overrides):
        if re.fullmatch(_WRITING_METHOD, each.lower()):
            return each
    # To Redis or memcached, a request line is a command. A verbatim target may hold further lines.
    is_ordinary = method in ("GET", "POST", "HEAD") and b"\n" not in target
    if not is_ordinary and (change := _command_in(b"%b %b" % (method.encode(), target))):
        return change
    return _change_in_text(target, b" ".join([target, body, *(value for _, value in headers)]), body)


def change_in_stream(data: bytes) -> bytes | None:
    """`data` is all that one connection has carried, since a command may be sent in pieces."""
    if re.search(_MEMCACHED_WRITE, data, re.DOTALL):
        return b"a binary memcached write"
    # In a database's packet, the byte before a statement may be any.
    statement = re.search(_STATEMENT, re.sub(_SQL_GAP, b" ", data.lower()))
    if statement:
        return statement[0].strip()
    return _command_in(data) or _change_in_text(data.partition(b"\n")[0], data, data)


def commands_in(data: bytes) -> bytes:
    """The commands as Redis reads them: one on each line, in lower case, with single spaces and no quotes."""
    lines = (re.sub(rb"\\x([0-9a-fA-F]{2})", _unescaped, line) for line in _redis_lines(data))
    return b"\n".join(b" ".join(line.translate(None, b"\"'\\").lower().split()) for line in lines)


def _command_in(data: bytes) -> bytes | None:
    found = re.search(_AT_LINE_START % _REDIS_COMMAND, commands_in(data)) or re.search(
        _AT_LINE_START % _LINE_COMMAND, data.lower()
    )
    return found[1] if found else None


def _change_in_text(target: bytes, whole: bytes, body: bytes) -> bytes | None:
    patterns = [_UPLOAD]
    # Some login forms call their field the new password, too.
    if re.search(rb"(?i)pass|pwd|reset|change|user|account", target):
        patterns.append(_NEW_PASSWORD)
    for pattern in patterns:
        if found := re.search(pattern, body.lower()):
            return found[1]
    text = url_decoded(url_decoded(whole.replace(b"+", b" ")))
    text = re.sub(rb"\\u00([0-7][0-9a-fA-F])", _unescaped, text).lower()
    # Most requests have neither word, which spares compiling the patterns.
    for word, pattern in ((b"method", _OVERRIDE), (b"http/", _REQUEST_LINE)):
        if word in text and (found := re.search(pattern, text)):
            return found[1].upper()
    found = re.search(rb"\b" + _STATEMENT, re.sub(_SQL_GAP, b" ", text))
    return found[0].strip() if found else None


def _redis_lines(data: bytes) -> Iterator[bytes]:
    """Gives `*2⏎$3⏎DEL⏎$1⏎k⏎` as `DEL k`, and any other line as it is."""
    position = 0
    while position < len(data):
        if array := _ARRAY.match(data, position):
            position, words = array.end(), list[bytes]()
            while len(words) < int(array[1]) and (bulk := _BULK.match(data, position)):
                end = bulk.end() + int(bulk[1])
                words.append(data[bulk.end() : end])
                position = end + 2
            yield b" ".join(words)
        else:
            end = data.find(b"\n", position) + 1 or len(data)
            yield data[position:end]
            position = end


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes.fromhex(escape[1].decode())
