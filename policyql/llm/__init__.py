"""Lets a language model write rules. Importing this needs neither `openai` nor `mcp`."""

from collections.abc import Collection
from typing import NamedTuple

from policyql.llm.definitions import DEFAULT_MODEL, custom_tool
from policyql.llm.grants import LibraryPaths, granted
from policyql.llm.guide import Targets

__all__ = ["DEFAULT_MODEL", "Reply", "custom_tool", "handle_call"]


class Reply(NamedTuple):
    # Whether the rule is accepted.
    ok: bool
    # What to send back as the tool's output.
    text: str


def handle_call(
    text: str,
    target: Targets = None,
    *,
    allow: Collection[str] = (),
    allow_policy: bool = False,
    libraries: LibraryPaths = (),
) -> Reply:
    """Parses, checks and lints one rule, and runs its tests and the decoys. A bad rule never raises.

    The rule is accepted if it has a `fires` and a `silent` test, passes them, draws no lint warning and
    fires on no decoy. With `target` it must also compile for those scanners. The text is untrusted: it
    reads no file, opens no connection and cannot silence a lint or a decoy; `allow` names those to waive.
    It may say `policy: true` only with `allow_policy`, and `use` only the files named in `libraries`. One of
    those that cannot be read or has an error raises `ValueError`.
    """
    from policyql.llm.review import review

    verdict = review(text, target, allow, granted(allow_policy, libraries))
    return Reply(verdict.ok, verdict.text)
