"""Lets a language model write rules. Importing this needs neither `openai` nor `mcp`."""

from collections.abc import Collection
from typing import NamedTuple

from policyql.llm.definitions import DEFAULT_MODEL, custom_tool, probe_tool
from policyql.llm.grants import Addresses, Folder, LibraryPaths, granted
from policyql.llm.guide import Targets

__all__ = ["DEFAULT_MODEL", "Reply", "custom_tool", "handle_call", "handle_probe", "probe_tool"]


class _Pair(NamedTuple):
    # Whether the rule is accepted, or the probe was sent.
    ok: bool
    # What to send back as the tool's output.
    text: str


class Reply(_Pair):
    """It unpacks as `ok, text`. An accepted rule also sets the two attributes."""

    # What it was accepted on: "own-tests", "operator-tests", "exposed-only", "secured-only" or "servers".
    evidence: str | None = None
    # The text to save, with the operator's tests and the recordings.
    rule: str | None = None


def handle_call(
    text: str,
    target: Targets = None,
    *,
    allow: Collection[str] = (),
    allow_policy: bool = False,
    libraries: LibraryPaths = (),
    tests: str | None = None,
    read_only: bool = False,
    exposed: Addresses = (),
    secured: Addresses = (),
    allow_intrusive: bool = False,
    project: Folder = None,
) -> Reply:
    """Parses, checks and lints one rule, and runs its tests and the decoys. A bad rule never raises.

    The rule is accepted if it passes a `fires` test and a near-miss `silent` test, draws no lint warning and
    fires on no decoy. With `target` it must also compile for those scanners. The text is untrusted: it
    reads no file and cannot silence a lint or a decoy; `allow` names those to waive. It may say
    `policy: true` only with `allow_policy`, and `use` only the files named in `libraries`.

    It must also pass the `test` blocks in `tests`, and the lint levels of the folder `project`. `read_only`
    refuses an intrusive rule. It must fire on each `exposed` server and on no `secured` one; nothing else is
    contacted, and nothing that may change them is sent without `allow_intrusive`. A fault in any of these,
    such as a server that cannot be reached, raises `ValueError`.
    """
    from policyql.llm.examiner import Examiner
    from policyql.llm.saving import accepted_text

    grants = granted(
        allow_policy, libraries, tests=tests, read_only=read_only, exposed=exposed, secured=secured,
        allow_intrusive=allow_intrusive, project=project,
    )  # fmt: skip
    verdict = Examiner(target, allow, grants).judge(text)
    reply = Reply(verdict.ok, verdict.text)
    if verdict.ok:
        reply.evidence, reply.rule = verdict.evidence, accepted_text(text, verdict, target, allow, grants)
    return reply


def handle_probe(
    text: str, *, exposed: Addresses = (), secured: Addresses = (), allow_intrusive: bool = False
) -> Reply:
    """Sends one request to each server, and words their masked answers. The limits are `handle_call`'s.

    Raises `ValueError` if no server is named, or one cannot be reached.
    """
    from policyql.llm.examiner import Examiner

    grants = granted(exposed=exposed, secured=secured, allow_intrusive=allow_intrusive)
    if not grants.servers:
        raise ValueError("a probe needs an `exposed` or a `secured` server")
    result = Examiner(None, (), grants).probe(text)
    return Reply(result.ok, result.text)
