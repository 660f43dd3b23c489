"""The optional parts of the language that a model is given, and how a text is cut down to them.

The grammar and the guide mark such a part as `<<fragment:text>>`. All that is unmarked is the core.
So `http<<tcp: or tcp>>` reads "http or tcp" with the fragment `tcp`, and "http" without it.
`<<a,b:…>>` needs either fragment, `<<a+b:…>>` needs both, and `<<!a:…>>` needs `a` to be absent.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from policyql.functions.steps import TCP, TLS
from policyql.functions.table import BUILTINS, Group


class Fragment(NamedTuple):
    # A target that lacks this construct is never offered the fragment.
    construct: str | None
    # A pattern for the words by which a task asks for it. Without one, only its name asks for it.
    cue: str | None
    # A fragment that comes with it.
    needs: str | None = None
    # The built-ins that the guide lists only with it.
    builtins: tuple[str, ...] = ()


def _names_in(group: Group) -> tuple[str, ...]:
    return tuple(name for name, builtin in BUILTINS.items() if builtin.group is group)


_SERVICES = r"mongo|mysql|postgres|ssh|ftp|smtp|imap|pop3|telnet|ldap|vnc|rsync|smb|mqtt|redis"

# When not all fit in the grammar's budget, the earlier ones are kept.
FRAGMENTS: Mapping[str, Fragment] = {
    "tcp": Fragment(
        TCP.construct,
        rf"tcp|tls|port\b|socket|banner|protocol|daemon|handshake|greet|memcache|zookeeper|{_SERVICES}",
    ),
    # A task seldom says that it needs a loop, so any word asks for it.
    "loops": Fragment("for", r"\w"),
    "callbacks": Fragment(
        "called_back",
        r"call(s|ed)?.?back|blind|out.of.band|oob|oast|ssrf|forgery|xxe|jndi|log4|dns|fetch",
        builtins=_names_in(Group.CALLBACK),
    ),
    "metadata": Fragment(None, r"metadata|shodan|fofa|vendor"),
    "bodies": Fragment(
        None, r"post|put\b|patch\b|forms?\b|json|multipart|upload|submit|graphql|(log|sign)s?.?in|password"
    ),
    "findings": Fragment(
        "finding", r"findings?\b|separate|each\b|which of|several|polic(y|ies)|audit|headers\b|bare\b"
    ),
    "each": Fragment("for each", r"each\b|every\b|all\b|findings\b", needs="loops"),
    "lists": Fragment(
        "extract_all",
        r"list|each\b|every\b|all\b|any\b|enumerat|count|how many|array|cookies|users|names|ids\b",
        builtins=(*_names_in(Group.LIST), "header_all", "json_all"),
    ),
    "cookies": Fragment("cookies", r"cookie|session|anonymous|unauthenticated|(log|sign)(s|ged|ed)?.?in"),
    "cleanup": Fragment("cleanup", r"clean|delet|remov|undo|creat|upload|writ(e|able)|regist|log.?out"),
    "dialogues": Fragment(
        "read",
        rf"dialog|conversation|greet|prompt|challenge|binary|protocol|starttls|{_SERVICES}",
        needs="tcp",
        builtins=("request_turn", "pack_int", "unpack_int"),
    ),
    "tls": Fragment(
        TLS.construct, r"tls|ssl|cert|x\.?509|cipher|handshake|self.signed", builtins=TLS.response_names
    ),
    "scores": Fragment("scores", r"cvss|epss|score"),
    "policy": Fragment(None, None),
    "reuse": Fragment(
        None,
        r"reus|defin(e|ition)|librar(y|ies)|constant|combination|group|csrf|fresh|credentials|passwords"
        r"|default (log|pass|account)",
    ),
}
ALL_FRAGMENTS = frozenset(FRAGMENTS)
_MARKED = re.compile(r"<<([\w!,+]+):(.*?)>>", re.DOTALL)


def assemble(marked_text: str, fragments: Collection[str]) -> str:
    """The core of the text, with the parts that belong to these fragments."""
    return _MARKED.sub(lambda part: part[2] if _is_met(part[1], fragments) else "", marked_text)


def _is_met(condition: str, fragments: Collection[str]) -> bool:
    def holds(term: str) -> bool:
        return term[1:] not in fragments if term.startswith("!") else term in fragments

    return any(all(map(holds, terms.split("+"))) for terms in condition.split(","))
