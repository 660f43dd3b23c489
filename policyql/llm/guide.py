"""Teaches the language to a model, in about two pages. The tests compile every example."""

# The prose is not wrapped, because line breaks cost tokens.
# ruff: noqa: E501

from collections.abc import Collection, Sequence
from typing import TypeAlias

from policyql.backends import load_target
from policyql.functions.table import BUILTINS, Group
from policyql.functions.types import Type
from policyql.llm.fragments import assemble
from policyql.llm.selection import choose_fragments

Targets: TypeAlias = str | Sequence[str] | None

ONE_REQUEST = r"""rule git-config {
  name: "Git configuration is published"
  severity: medium

  http config {
    GET "/.git/config"
    match status == 200 and body contains all ["[core]", "repositoryformatversion"]
    match not body icontains "<html"
  }

  test "published" fires {
    on GET "/.git/config" { body: "[core]\n\trepositoryformatversion = 0\n" }
  }
  test "page about git" silent {
    otherwise { body: "<html>Set repositoryformatversion under [core].</html>" }
  }
}
"""

SEVERAL_REQUESTS = r"""rule acme-open-digest {
  name: "Acme Console computes digests without a login"
  severity: high

  let nonce = random_string(8)

  http about {
    GET "/about"
    match body contains "Acme Console"
    capture token = extract(body, `csrf=(\w+)`)
  }
  http digest {
    POST "/api/digest"
    header "X-CSRF": token
    body: "text=\(nonce)"
    match body contains md5(nonce)
  }

  test "open" fires {
    on GET "/about" { body: "Acme Console csrf=t0k3n" }
    on POST "/api/digest" when request_header("X-CSRF") == "t0k3n" { body: md5(nonce) }
  }
  test "login required" silent {
    on GET "/about" { body: "Acme Console csrf=t0k3n" }
    on POST "/api/digest" { status: 401 }
  }
}
"""

_BASICS = r"""Fields: name, severity (info, low, medium, high, critical); optional description, remediation, and the lists tags, references, cve, cwe. Add `intrusive: true` if a request can change the target.
An http step: METHOD "/path?query", then optional `header "Name": v`, `body: v`, `redirects: true`, then `match` lines, which must all hold. `capture x = e` keeps a value and fails if it is empty; `report x` after the steps shows it.
Operators: or, and, not, == != < <= > >=, in [...], contains, icontains, startswith, endswith, matches (RE2). The last five also take `any [...]` or `all [...]`. Nothing converts by itself: `status == 200`, `version(v) < version("2.4.1")`.
Strings: "text" has the escapes \n \r \t \" \\ \xNN. `Backticks` have none: use them for regexes and text with quotes.
Tests describe a server: `on METHOD "/path" { ... }` or `otherwise { ... }`, holding `status:` (default 200), `header "Name": v` and `body:`. The first reply that fits answers; with none, an empty 404.
"""

_MORE = r""""\(x)" inserts a value, with no string literal inside the parentheses; {{x}} is plain text. `let x = e` stands before the steps. `input x = "default"` is set by the operator.
All steps must match, in order, unless `condition: a and (b or not c)` names each once.<<loops: `http s for p in ["/a", "/b"] { GET p ... }` tries values until one matches.>> Cookies carry over.
<<tcp:A tcp step: `tcp s { port: 6379 send: "PING\r\n" match body startswith "+PONG" }`, one item a line, tested by `on tcp { body: ... }`.
>>For a delay, compare `elapsed >= 5s` with a quick step before it, and test with `delay: 6s`.
<<callbacks:For a blind flaw, send callback_url, `match called_back()`, and test with `callback: true`.
>>"""

_ADVICE = """A rule is accepted when it passes a `fires` test and a near-miss `silent` test, draws no warning, and stays silent on harmless servers that echo the request, answer 200 to everything or are always slow. So match text that only the real flaw produces: never a status alone, everyday words, or text that the request holds. Detect; never harm the target. Write no comments.
"""

_WHERE_ALLOWED = {Group.RANDOM: " (only in let)", Group.TEST: " (only in a reply or its `when`)"}
_ONLY_ONE = "Write exactly one http step, with no let, for or condition, and no other functions.\n"
_IN_ONE_REQUEST = ("status", "body", "title", "content_type", "headers", "header", "header_values")
_IN_ONE_REQUEST_CALLS = ("has_header", "json", "length", "extract", "version")


def target_list(target: Targets) -> tuple[str, ...]:
    """Raises `ValueError` for an unknown name."""
    names = (target,) if isinstance(target, str) else tuple(dict.fromkeys(target or ()))
    return tuple(load_target(name).name for name in names)


def guide(
    target: Targets = None, *, single_request: bool = False, fragments: Collection[str] | None = None
) -> str:
    """The same arguments give the same text, so that a server's prompt cache keeps working."""
    targets = [load_target(name) for name in target_list(target)]
    lacking = {name for each in targets for name in each.lacking()}
    chosen = choose_fragments(target_list(target), named=fragments)
    if "callbacks" not in chosen:
        lacking |= {name for name, builtin in BUILTINS.items() if builtin.group is Group.CALLBACK}
    names = (*_IN_ONE_REQUEST, *_IN_ONE_REQUEST_CALLS) if single_request else BUILTINS.keys() - {"file"}
    text = f"PolicyQL describes a security check that compiles to nuclei and xray.\n\n{ONE_REQUEST}\n"
    if single_request:
        text += _BASICS + _functions(set(names) - lacking) + _ONLY_ONE
    else:
        text += f"{SEVERAL_REQUESTS}\n{_BASICS}{assemble(_MORE, chosen)}"
        text += _functions(set(names) - lacking)
    for each in targets:
        # The list above already leaves out a built-in that is lacking.
        gaps = [f"{name} ({why})" for name, why in each.lacking().items() if name not in BUILTINS]
        warning = f" It cannot use: {'; '.join(gaps)}" if gaps else ""
        text += f"The rule is for {each.name}.{warning}\n"
    return f"{text}\n{_ADVICE}"


def _functions(names: Collection[str]) -> str:
    text = "Built-in names give strings unless marked.\n"
    for group in Group:
        usages = [
            builtin.usage if builtin.result is Type.STRING else f"{builtin.usage}: {builtin.result}"
            for builtin in BUILTINS.values()
            if builtin.group is group and builtin.name in names
        ]
        where = _WHERE_ALLOWED.get(group, "")
        text += f"- {group}{where}: {', '.join(usages)}\n" if usages else ""
    return text
