"""Chooses the optional parts of the language that a model is given, and cuts a text down to them.

The grammar and the guide mark such a part as `<<fragment:text>>`. All that is unmarked is the core.
So `http<<tcp: or tcp>>` reads "http or tcp" with the fragment `tcp`, and "http" without it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from policyql.backends import load_target
from policyql.functions.steps import TCP


class Fragment(NamedTuple):
    # A target that lacks this construct is never offered the fragment.
    construct: str | None
    # A pattern for the words by which a task asks for it. None gives it to every task.
    cue: str | None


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


def choose_fragments(
    targets: Sequence[str], task: str | None = None, named: Collection[str] | None = None
) -> frozenset[str]:
    """Those named, or else those that the task asks for, or else all; less what a target lacks.

    Raises `ValueError` for an unknown name.
    """
    if named is None:
        named = [name for name, fragment in FRAGMENTS.items() if _is_wanted(fragment, task)]
    if unknown := sorted(set(named) - ALL_FRAGMENTS):
        raise ValueError(f"unknown fragment `{unknown[0]}`; choose from {', '.join(FRAGMENTS)}")
    lacking = {construct for target in targets for construct in load_target(target).lacking()}
    return frozenset(name for name in named if FRAGMENTS[name].construct not in lacking)


def _is_wanted(fragment: Fragment, task: str | None) -> bool:
    if task is None or fragment.cue is None:
        return True
    return re.search(rf"\b(?:{fragment.cue})", task, re.IGNORECASE) is not None


def assemble(marked_text: str, fragments: Collection[str]) -> str:
    """The core of the text, with the parts that belong to these fragments."""
    return _MARKED.sub(lambda part: part[2] if part[1] in fragments else "", marked_text)
