"""Forms from other languages that the grammar refuses, and what to write instead."""

from policyql.diagnostics import closest
from policyql.functions.table import BUILTINS
from policyql.syntax.site import METHODS, STRINGS, Site
from policyql.syntax.vocabulary import SEARCH_OPERATORS

# A message and its help.
Advice = tuple[str, str] | None

_LOOP = 'write `http name for path in ["/a", "/b"] { GET path }`'
_FUNCTION = "define name(text: string) = …"
_LOOPING = ("HTTP", "TCP", "TLS", "STEPS")
_OTHER_PROTOCOLS = ("dns", "udp", "ssl", "network", "headless", "websocket", "javascript", "code")


def report_foreign_form(site: Site) -> None:
    for recognise in (_request, _definition, _group, _item, _list, _operator, _value):
        if advice := recognise(site):
            site.report.error("foreign-syntax", site.token.span, *advice)
            return


def _request(site: Site) -> Advice:
    token, previous = site.token, site.previous
    if (previous.text, token.text) == ("HTTP", "/"):
        return "a request line has no HTTP version", "end the line after the path"
    if token.text == "/" and (previous.kind == "METHOD" or previous.text.lower() in METHODS):
        return "a path is a string", f'put it in quotes: `{previous.text.upper()} "/path"`'
    if token.text == "{" and site.at(-2).kind == "METHOD" and site.at(-3).kind != "ON":
        return "a request line takes no block", 'in a test, a reply starts with `on`, as in `on GET "/" {`'
    if token.kind in STRINGS and previous.text == "," and site.at(-3).kind == "METHOD":
        return "a request line has one path", f"to try several, {_LOOP}"
    return None


def _definition(site: Site) -> Advice:
    token, previous = site.token, site.previous
    is_in_block = any(opener.text == "{" for opener in site.openers)
    is_in_call = bool(site.openers) and site.openers[-1].text == "("
    if previous.kind in ("USE", "DEFINE") and is_in_block and token.text != ":":
        return (
            f"`{previous.text}` cannot stand in a block",
            "move it to the top of the file, outside any rule",
        )
    if (
        previous.text == ")"
        and token.text in (":", "-")
        and site.pending[0].kind == "DEFINE"
        and not is_in_block
    ):
        return "a function does not declare the type of its result", f"write it as in `{_FUNCTION}`"
    if site.after_lone_word and previous.text == "return":
        return "there is no `return`", f"a function is one expression, as in `{_FUNCTION}`"
    if is_in_call and token.text == "=" and not is_in_block and site.at(-2).text == ":":
        return "a parameter has no default", "remove it, and pass the value in each call"
    if is_in_call and token.text == ":" and site.at(-2).text in ("(", ",") and previous.text.isidentifier():
        return "arguments have no names", "write only the values, in the order of the parameters"
    if (
        site.after_lone_word
        and token.text == "."
        and site.at(2).text == "("
        and previous.text not in BUILTINS
    ):
        return (
            "a definition is put in place by `run`",
            f"write `run {previous.text[:40]}.{site.at(1).text[:40]}(…)`",
        )
    if (previous.text, token.text) == ("=", "{") and site.at(1).kind in STRINGS:
        return (
            "a map cannot be named",
            "define its whole field, as in `define login() { form: { … } }`, and `run` that",
        )
    return None


def _group(site: Site) -> Advice:
    token, previous, before = site.token, site.previous, site.at(-2)
    if previous.kind == "FOR" and before.kind in _LOOPING and site.at(1).text in (",", "in"):
        return "a name comes before `for`", f"write `{before.text} name for …`"
    if token.text in ("foreach", "each") and before.kind in _LOOPING:
        return f"`{token.text}` does not start a loop", "write `for each`"
    if site.after_lone_word and previous.text == "cleanup" and site.at(1).text == "{":
        return "a clean-up is an ordinary step", "write `http name { … }`, with `cleanup: true` in it"
    if site.after_lone_word and site.at(-3).kind == "READ" and previous.text == "until":
        return "`read` takes only a name", "it reads what has arrived; for a message in pieces, `read` again"
    return None


def _item(site: Site) -> Advice:
    token, previous = site.token, site.previous
    if token.kind == "FOR" and site.at(-2).kind not in _LOOPING and previous.kind not in _LOOPING:
        return "`for` belongs between a step's name and its `{`", _LOOP
    if site.after_lone_word and site.at(1).text == "{" and token.text.isidentifier():
        if previous.text in _OTHER_PROTOCOLS:
            return (
                f"there is no `{previous.text}` step",
                "a step is `http name {`, `tcp name {` or `tls name {`",
            )
        if previous.text in ("step", "request"):
            return "a step starts with its protocol", f"write `http {token.text[:40]} {{`"
    if (
        site.after_lone_word
        and site.at(1).text == "="
        and previous.text in ("var", "const", "set", "extract")
    ):
        return "a name is defined by `let` or `capture`", "write `let` in a rule, or `capture` in a step"
    if site.at(-2).kind == "MATCHES" and site.starts_line(-2):
        return "`matches` searches with a pattern, and does not start a test", "start the line with `match`"
    if (token.text == "-" and site.starts_line(0)) or (token.text, previous.text) == ("|", ":"):
        return "this is YAML's syntax", 'write a list as `["a", "b"]`, and long text between `"""`'
    return None


def _list(site: Site) -> Advice:
    token, previous, before = site.token, site.previous, site.at(-2)
    if (token.text, site.at(1).text) == (".", ".") or previous.text == "between":
        return "there are no ranges", "write both bounds, as in `status >= 200 and status < 300`"
    if token.text == "," and site.openers and site.openers[-1].text == "(" and site.at(-3).kind == "IN":
        return "a list stands between square brackets", "write `in [200, 302]`"
    if (previous.text, token.text) == ("none", "[") and before.text in SEARCH_OPERATORS:
        return "there is no `none`", f"write `not {before.text} any […]`"
    if previous.text == "of" and before.kind == "QUANTIFIER":
        return f"`{before.text}` takes no `of`", f'write `{before.text} ["a", "b"]`'
    if token.kind in STRINGS and previous.kind in ("ANY", "ALL"):
        return f"`{previous.text}` needs a list", f'write `{previous.text} ["a", "b"]`'
    return None


def _operator(site: Site) -> Advice:
    token, previous = site.token, site.previous
    if (token.text, site.at(1).text) == ("/", "*"):
        return "`/*` does not start a comment", "start each line of it with `#`"
    if token.text == "/" and previous.kind in ("MATCHES", "COMMA", "COMPARE", "LSQB"):
        return "slashes do not make a regex", "put the pattern between backticks; `(?i)` ignores case"
    if token.text in ("/", "%") and (not site.touches(0) or site.at(1).kind == "NUMBER"):
        return f"there is no `{token.text}` operator", "the arithmetic operators are `+`, `-` and `*`"
    if token.text in ("≠", "≤", "≥"):
        return f"`{token.text}` is not an operator", "write `!=`, `<=` or `>=`"
    if token.kind == "NOT" and previous.text in ("is", "does"):
        return f"`{previous.text} not` is not an operator", "write `!=`, or `not` before `contains` or `in`"
    if (token.text == "?" and not site.touches(0)) or (site.after_lone_word and previous.text == "if"):
        return (
            "there is no conditional",
            "join tests with `and` and `or`; `if_else(test, s, other)` picks a text",
        )
    return None


def member_advice(owner: str, member: str) -> tuple[str, str]:
    """For `owner.member`, where the owner is no library."""
    meant = owner if owner in ("header", "headers", "json") else member
    word = closest(meant.replace("headers", "header"), (*SEARCH_OPERATORS, *BUILTINS)) or "status"
    usage = f'body {word} "text"' if word in SEARCH_OPERATORS else BUILTINS[word].usage
    return "values have no fields or methods", f"write `{usage}`"


def _value(site: Site) -> Advice:
    token, previous, following = site.token, site.previous, site.at(1)
    if token.text == "." and following.text.isidentifier():
        return member_advice(previous.text, following.text)
    if token.text == "[" and site.touches(0) and previous.text == ")":
        return "values cannot be indexed", "for one item, use `header`, `json` or `extract`; for all, `for`"
    if token.text == "[" and site.touches(0) and previous.text.isidentifier():
        return "values cannot be indexed", 'use `header("Name")`, `json(".a[0]")` or `substr(s, 0, 1)`'
    if token.text == "$" or (token.text == "{" and "{" in (following.text, previous.text)):
        return "this is not how a variable is written", 'write its bare name, or `"\\(name)"` in a string'
    if token.kind in STRINGS and site.touches(0) and previous.text in ("r", "b", "f", "rb"):
        return "strings take no prefix", "backticks make a raw string, and `\\(name)` inserts a value"
    if token.text == "\\" and site.touches(1) and following.text[0] in '"n':
        return "an escape stands outside any string", "if the rule was copied out of JSON, decode it first"
    builtin = BUILTINS.get(previous.text)
    if token.kind in STRINGS and builtin and builtin.parameters and not site.starts_line(0):
        return "a function's arguments stand in parentheses", f"write `{builtin.usage}`"
    return None
