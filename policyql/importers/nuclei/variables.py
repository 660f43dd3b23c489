"""A template's `variables` and `constants`: when nuclei works them out, and what `-var` can replace.

    variables:
      user: admin
      token: "{{base64(user)}}"

`-var` replaces either, so each becomes an input with a default. But nuclei works out `token` when it
loads the file, from the `admin` that is written there: `-var user=root` does not reach it.

That changes for all variables once one of them seems to need the target, as `{{BaseURL}}` does. Then each
is worked out again for every request. `token` follows `-var user`, and a random value is drawn anew.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from policyql.backends.nuclei_names import RESERVED_INPUT_NAMES
from policyql.diagnostics import quoted
from policyql.importers.nuclei.placeholders import names_in_calls, render
from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.naming import Names, legal_name
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import InputTerm, Term
from policyql.importers.values.terms import STRING, TRUE
from policyql.importers.yaml.document import Scalar, YamlMapping
from policyql.importers.yaml.untyped import as_printed
from policyql.source import Span

if TYPE_CHECKING:
    from policyql.importers.nuclei.scope import TemplateScope

# nuclei looks for these anywhere in a variable's text, so "my File" counts.
_TARGET_WORDS = r"BaseURL|RootURL|Host|Port|Path|Query|File|Scheme|Input|DN|TLD|SD|interactsh-url"
_RANDOM_CALL = r"\brand_?[a-z_]+ *\("
# A default that is a larger expression than this is written as its value.
_LARGEST_DEFAULT = 50


class DeclaredVariables:
    """`fixed` names the variables that must stay constants, because a rule needs a constant there."""

    def __init__(self, document: YamlMapping, draft: RuleDraft, fixed: Collection[str]) -> None:
        self._draft = draft
        self._fixed = fixed
        self._constants = document.mapping("constants")
        self._variables = document.mapping("variables")
        self._order = {name: index for index, name in enumerate(self._variables.keys)}
        self.names = [*self._constants.keys, *self._variables.keys]
        self.inputs: dict[str, Term] = {}
        self._input_names = Names()
        self._values: dict[str, Fallible] = {}
        # The variables being worked out, innermost last. None can stand for itself.
        self._pending: list[str] = []
        self._kept_constant: set[str] = set()
        self._used: set[str] = set()
        # Those of the used ones whose value from `-var` would have an effect.
        self._read: set[str] = set()
        # For each variable, the random ones that it is made of.
        self._draws: dict[str, set[str]] = {}
        # For each random variable, the first request that sent it.
        self._first_sent: dict[str, tuple[str, int]] = {}
        self._drawn_again: set[str] = set()

    def value(self, name: str, scope: TemplateScope) -> Fallible | None:
        """The value of a variable or constant; None if there is none, or if it refers to itself."""
        is_declared = name in self._constants.keys or name in self._order
        if not is_declared or name in self._pending:
            return None
        value = self._values.get(name) or self._work_out(name, scope)
        is_frozen = bool(self._pending) and self._is_frozen(name, scope)
        if not is_frozen:
            self._read.add(name)
        if self._pending:
            self._draws[self._pending[-1]] |= self._draws[name]
            self._note_late_declaration(name, scope)
        elif self._draws[name] and self._trigger:
            self._check_draws(name, self._trigger, scope)
        return Fallible(terms.with_defaults(value.term), value.ok) if is_frozen else value

    def mention_any(self, names: Collection[str]) -> bool:
        """Whether a definition may use one of these names."""
        written = [*self._constants.values.values(), *self._variables.values.values()]
        texts = [each.text for each in written if isinstance(each, Scalar) and "{{" in each.text]
        return any(name in text for text in texts for name in names)

    def _work_out(self, name: str, scope: TemplateScope) -> Fallible:
        """Translates a definition: as an input if `-var` can replace it, and otherwise as a `let`."""
        section = self._constants if name in self._constants.keys else self._variables
        span = section.span_of(name)
        written = section.values.get(name) or Scalar("", False, span, "")
        if not isinstance(written, Scalar):
            raise unsupported_expression(
                written.span, f"a rule has no form for the list or map {quoted(name)}"
            )
        self._used.add(name)
        self._draws[name] = {name} if re.search(_RANDOM_CALL, written.text) else set()
        self._pending.append(name)
        try:
            value = render(as_printed(written), scope._replace(response=None))
        finally:
            self._pending.pop()
        if value.term.reads or value.ok.reads:
            # It depends on a response or a payload, so it is worked out wherever it is used.
            return value
        if any(payload in written.text for payload in scope.payloads) and "{{" in written.text:
            return Fallible(named(name, value.term, span), value.ok)
        is_settable = section is self._variables and value.ok is TRUE and value.term.known_text is not None
        if is_settable and name not in self._fixed:
            self.inputs[name] = self._input(name, value.term, span)
        elif is_settable:
            self._kept_constant.add(name)
        self._values[name] = Fallible(self.inputs.get(name) or named(name, value.term, span), value.ok)
        return self._values[name]

    def _input(self, name: str, value: Term, span: Span) -> Term:
        default = (
            terms.with_defaults(value)
            if value.nodes <= _LARGEST_DEFAULT
            else terms.text(terms.text_value(value), span)
        )
        wanted = legal_name(name)
        if wanted in RESERVED_INPUT_NAMES:
            wanted += "_value"
        if wanted != name and wanted in self._order:
            wanted += "_value"
        return InputTerm(self._input_names.claim(wanted), (default,), STRING, span)

    def _note_late_declaration(self, name: str, scope: TemplateScope) -> None:
        user = self._pending[-1]
        is_late = user in self._order and name in self._order and self._order[name] > self._order[user]
        if is_late and not scope.template.shares_values:
            message = f"{quoted(name)} is declared after {quoted(user)}, so nuclei may not fill it in there"
            self._draft.note_risk(self._variables.span_of(user), message, "unless a scan sets it with `-var`")

    def _is_frozen(self, name: str, scope: TemplateScope) -> bool:
        """Whether the variable being worked out gets this one as written, whatever `-var` says."""
        user = self._pending[-1]
        if name not in self._order or self._order[name] > self._order.get(user, -1):
            return False
        # A lone tcp block works out its variables before it looks at `-var`.
        is_lone_tcp = not scope.template.shares_values and scope.template.blocks[0].protocol == "tcp"
        return is_lone_tcp or not self._trigger

    @cached_property
    def _trigger(self) -> str | None:
        """The variable that makes nuclei work them all out for each request, if there is one."""
        for name, written in self._variables.values.items():
            if isinstance(written, Scalar) and (
                re.search(_TARGET_WORDS, written.text) or not names_in_calls(written) <= self._order.keys()
            ):
                return name
        return None

    def _check_draws(self, name: str, trigger: str, scope: TemplateScope) -> None:
        """Warns where the template counts on one value, and nuclei has drawn two."""
        for drawn in sorted(self._draws[name] - self._drawn_again):
            if scope.response is None:
                self._first_sent.setdefault(drawn, scope.request)
            if not self._differs_from_first_sent(drawn, scope):
                continue
            self._drawn_again.add(drawn)
            message = (
                f"nuclei draws {quoted(drawn)} again for each request, "
                f"because {quoted(trigger)} seems to need the target"
            )
            help = (
                "the template misses targets wherever two uses must agree; an imported rule draws once, "
                f"so its verdict can differ. Write out {quoted(trigger)} where it is used"
            )
            self._draft.report.warning("random-drawn-again", self._variables.span_of(drawn), message, help)

    def _differs_from_first_sent(self, drawn: str, scope: TemplateScope) -> bool:
        if drawn not in self._first_sent:
            return False
        is_other_request = self._first_sent[drawn] != scope.request
        if scope.response is None:
            return is_other_request
        is_last = len(scope.history) == scope.request_count
        # Where blocks share values, even a request's own matchers get another draw.
        return scope.template.shares_values or (is_last and is_other_request)

    def note_changes(self) -> None:
        for section in (self._constants, self._variables):
            for name, key in section.keys.items():
                self._note_change(name, key.span)

    def _note_change(self, name: str, span: Span) -> None:
        draft, given = self._draft, self.inputs.get(name)
        if name not in self._used:
            message = f"the variable {quoted(name)} is left out: nothing uses it"
            if self._drawn_again and name == self._trigger:
                draft.note_risk(span, message, "because it makes nuclei draw random values again")
            else:
                draft.note(span, message)
        elif name in self._kept_constant:
            message = f"the variable {quoted(name)} is no input: the rule needs a constant in its place"
            draft.note_risk(span, message, "if a scan sets it with `-var`; edit the rule instead")
        elif given and terms.name_of(given) != name and name in self._read:
            message = f"the variable {quoted(name)} becomes `input {terms.name_of(given)}`"
            draft.note_risk(span, message, "if a scan still sets it by its old name")


def named(name: str, value: Term, span: Span) -> Term:
    """A `let` for a variable or a payload's only value. A number stays a number beneath its text."""
    if value.reads or isinstance(value, InputTerm):
        return value
    if value.is_call("string"):
        return terms.as_text(terms.let(name, value.args[0], span))
    return terms.let(name, value, span)
