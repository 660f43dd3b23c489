"""The optional parts of the language that a model is given, and how a text is cut down to them.

The grammar and the guide mark such a part as `<<fragment:text>>`. All that is unmarked is the core.
So `http<<tcp: or tcp>>` reads "http or tcp" with the fragment `tcp`, and "http" without it.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from policyql.functions.steps import TCP


class Fragment(NamedTuple):
    # A target that lacks this construct is never offered the fragment.
    construct: str | None
    # A pattern for the words by which a task asks for it. None gives it to every task.
    cue: str | None


# When not all fit in the grammar's budget, the earlier ones are kept.
FRAGMENTS: Mapping[str, Fragment] = {
    "tcp": Fragment(
        TCP.construct,
        r"tcp|tls|port\b|socket|banner|protocol|daemon|handshake|greet|redis|memcache|zookeeper|mongo|mysql"
        r"|postgres|ssh|ftp|smtp|imap|pop3|telnet|ldap|vnc|rsync|smb|mqtt",
    ),
    # A task seldom says that it needs a loop.
    "loops": Fragment("for", None),
    "callbacks": Fragment(
        "called_back", r"call(s|ed)?.?back|blind|out.of.band|oob|oast|ssrf|forgery|xxe|jndi|log4|dns|fetch"
    ),
    "metadata": Fragment(None, r"metadata|shodan|fofa|vendor"),
}
ALL_FRAGMENTS = frozenset(FRAGMENTS)
_MARKED = re.compile(r"<<(\w+):(.*?)>>", re.DOTALL)


def assemble(marked_text: str, fragments: Collection[str]) -> str:
    """The core of the text, with the parts that belong to these fragments."""
    return _MARKED.sub(lambda part: part[2] if part[1] in fragments else "", marked_text)
