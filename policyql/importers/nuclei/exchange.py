"""Runs through a block as nuclei would, noting each request and the verdict on its response.

    path: ["{{BaseURL}}/a", "{{BaseURL}}/b"]
    matchers: [{type: status, status: [200]}]

These requests are alternatives: either may match, and neither prepares for the other. So they become one
step with `for path in ["/a", "/b"]`, whose verdict is `status == 200`. Had the second used a value extracted
from the first response, they would be a sequence: two steps, each with a verdict, for `planning` to join.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice, takewhile
from typing import Literal, assert_never

from policyql import limits
from policyql.diagnostics import quoted
from policyql.importers.nuclei.blocks import REQUEST_KEYS, RequestBlock
from policyql.importers.nuclei.callbacks import showable_extracts, with_one_protocol
from policyql.importers.nuclei.extractors import ExtractorResults, run_extractors
from policyql.importers.nuclei.http import PreparedRequest, prepare_http
from policyql.importers.nuclei.lines import lines_of
from policyql.importers.nuclei.matchers import joined_matchers, lower_matchers
from policyql.importers.nuclei.payloads import Payloads, parallel_setting, read_payloads
from policyql.importers.nuclei.redirects import attempts_at_hops, without_redirects
from policyql.importers.nuclei.repeats import TranslationCache
from policyql.importers.nuclei.responses import HttpParts, ResponseParts, TcpParts
from policyql.importers.nuclei.scope import Extracted, Template, TemplateScope
from policyql.importers.nuclei.ssl import TlsParts, prepare_tls
from policyql.importers.nuclei.tcp import addresses_of, prepare_tcp
from policyql.importers.nuclei.variables import named
from policyql.importers.nuclei.walks import Walk, iteration_of
from policyql.importers.refusal import RedirectedError, RequestKey, unsupported_request
from policyql.importers.rules.alternatives import merge_alternatives
from policyql.importers.rules.draft import (
    DraftGroup,
    DraftLoop,
    DraftStep,
    HttpDraft,
    TcpDraft,
    TlsDraft,
    sent_values,
)
from policyql.importers.rules.planning import JudgedStep
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import InputTerm, LoopTerm, Term
from policyql.importers.values.terms import FALSE, STRING, TRUE, all_of, any_of
from policyql.source import Span

# What the verdict is about: that a finding is printed, that the block counts as true in a flow, or nothing.
Purpose = Literal["finding", "gate", "effect"]
# Up to here, translating the matchers afresh for each response is quicker than keeping track.
_FEW_REQUESTS = 2
_FEW_ROWS = 4
# Makes one of a block's requests, once the values for its placeholders are known.
_Preparer = Callable[[TemplateScope, DraftLoop | None], PreparedRequest]


def run_block(
    block: RequestBlock,
    template: Template,
    purpose: Purpose,
    walk: Walk | None = None,
    may_group: bool = False,
) -> list[JudgedStep]:
    """Adds the block's steps to the draft, and returns each with the verdict on its response.

    With `walk`, a flow runs the block for each value that an extractor has found. With `may_group`,
    the block's steps end the rule, so they can be repeated as a group.
    """
    return _BlockRun(block, template, purpose, walk or iteration_of(block)).run(may_group)


def stops_at_first_match(block: RequestBlock, template: Template) -> bool:
    """Only a matcher makes a match: a block that has none goes on whatever it extracts."""
    is_told_to = template.stops_at_first_match or block.written.flag("stop-at-first-match")
    return is_told_to and bool(block.matchers)


def _keep_redirects(extracted: Extracted, request: RequestKey) -> None:
    """A request whose own verdict counts must go on following redirects, whatever a later one needs."""
    for value in extracted.values():
        if isinstance(value, RedirectedError) and value.request == request:
            value.request = None


def _as_let(name: str, value: Term, span: Span) -> Term:
    """An input gets a let too, since the name of a payload's term is its key under `meta`."""
    return terms.let(name, value, span) if isinstance(value, InputTerm) else named(name, value, span)


def _preparers(block: RequestBlock, scope: TemplateScope) -> list[_Preparer]:
    match block.protocol:
        case "http":
            return [partial(prepare_http, block, entry) for entry in block.requests]
        case "tcp":
            addresses = addresses_of(block, scope)
            return [partial(prepare_tcp, block, address, span) for address, span in addresses.items()]
        case "ssl":
            return [partial(prepare_tls, block)]
        case _:
            assert_never(block.protocol)


class _BlockRun:
    def __init__(self, block: RequestBlock, template: Template, purpose: Purpose, walk: Walk | None) -> None:
        self.block = block
        self.walk = walk
        self.template = template
        self.draft = template.draft
        self.purpose = purpose
        # The scope in which each row of payloads begins. `scope` is that of the current request.
        self.start = TemplateScope(
            template, {}, template.extracted, block.written.flag("skip-variables-check")
        )
        self.preparers = _preparers(block, self.start)
        self.start = self.scope = self.start._replace(request_count=len(self.preparers))
        # What must hold for nuclei to get as far as the current request.
        self.sendable = self.payloads_ok = TRUE
        self.attempts: list[JudgedStep] = []
        # The payloads that have one value, where the rows are written out.
        self.lets: dict[str, Term] = {}
        self.stops = stops_at_first_match(block, template)
        # Whether every request that matches is to give a finding.
        self.reports_each = purpose == "finding" and not self.stops

    def run(self, may_group: bool) -> list[JudgedStep]:
        block, payloads = self.block, read_payloads(self.block, self.start)
        if block.written.flag("disable-cookie"):
            message = "`disable-cookie` is left out: nuclei 3.10 carries cookies over in spite of it"
            self.draft.note(block.written.span_of("disable-cookie"), message)
        if self.walk:
            self._check_walk(self.walk, payloads)
        is_sequence = len(self.preparers) > 1 and any(block.internal_names)
        if payloads.names and block.protocol == "http" and not is_sequence:
            # nuclei then sends the requests side by side, and numbers no response.
            self.start = self.start._replace(numbered=False)
            self._note_shared_cookies(payloads)
        elif len(payloads.rows) > 1 and is_sequence:
            message = "a row sees nothing of an earlier row's responses, which nuclei keeps"
            self.draft.note_risk(payloads.span, message, "if a row matches only with what an earlier one got")
            if self.reports_each and block.compares_responses:
                message = "nuclei may report a row again for the response to the row before it"
                self.draft.note_finding(payloads.span, message, "in number, if a row but the last matches")
        may_stop_early = self._may_stop_at_first_match()
        is_loop = len(payloads.rows) > 1 and may_stop_early and self._each_request_stands_alone(payloads)
        parts = payloads.by_need() if is_loop and not self.start.numbered else [payloads]
        if parts[0].need_domain:
            self._note_rows_on_an_address(payloads)
        self._note_choice_of_row(payloads, is_loop)
        if is_loop:
            for part in parts:
                self._loop_over(part)
        elif may_group and self._can_group(payloads):
            self._group(payloads)
        else:
            self._unroll(payloads, may_stop_early)
        self.template.extracted = self.scope.extracted
        return self.attempts

    def _note_shared_cookies(self, payloads: Payloads) -> None:
        """Requests that are sent side by side seldom have each other's cookies. Those sent in turn do."""
        block = self.block
        if not parallel_setting(block, payloads.span):
            return
        if len(self.preparers) > 1:
            message = "the requests go in turn and pass on cookies, where nuclei sends them side by side"
            self.draft.note_risk(payloads.span, message, "if one matches only with another's cookie")
        may_go_in_turn = (
            len(self.preparers) > 1
            or any(block.mentions(name, "matchers", "extractors") for name in payloads.names)
            or (self.template.shares_values and bool(block.internal_names))
        )
        if len(payloads.rows) > 1 and self.reports_each and may_go_in_turn:
            message = "a rule that needs a flow sends its rows in turn, each with the cookies of those before"
            self.draft.note_finding(
                payloads.span, message, "in number, if a row's session makes others match"
            )

    def _note_choice_of_row(self, payloads: Payloads, is_loop: bool) -> None:
        """A loop with `parallel:` is as free to choose among the rows that match as nuclei is."""
        if len(payloads.rows) == 1 or self.start.numbered or not self.stops or self.purpose != "finding":
            return
        is_race = parallel_setting(self.block, payloads.span) is not None
        if is_race and not is_loop:
            message = "a finding names the first row that matches, where nuclei names the quickest"
            self.draft.note_finding(payloads.span, message, "if several rows match")
        elif is_loop and not is_race and len(self.preparers) > 1:
            message = "each request is tried with all rows, where nuclei tries each row with all requests"
            self.draft.note_finding(payloads.span, message, "if several rows match")

    def _note_rows_on_an_address(self, payloads: Payloads) -> None:
        message = "a row with a part of the domain name counts on an address too, where nuclei leaves it out"
        self.draft.note_risk(payloads.span, message, "on an address, if only such a row matches")
        self.draft.note_finding(payloads.span, message, "on an address, if such a row matches")

    def _check_walk(self, walk: Walk, payloads: Payloads) -> None:
        self.template.walked_names.add(walk.extractor)
        is_one_request = walk.is_within_block or len(self.preparers) == 1
        if len(payloads.rows) > 1 or not is_one_request or self.purpose == "effect" or self._exports:
            message = "a loop over extracted values can be imported only for one request, which decides"
            raise unsupported_request(walk.span, message)

    def _walking(self, walk: Walk, prepare: _Preparer) -> PreparedRequest:
        """The request in a loop over what an extractor has found."""
        if (items := self.template.lists.get(walk.extractor)) is None:
            raise unsupported_request(
                walk.span, f"no internal extractor has given {quoted(walk.extractor)} by now"
            )
        message = (
            f"the first {limits.WALKED_ITEMS} values are tried in order, where nuclei tries all, each once"
        )
        self.draft.note_risk(walk.span, message, "if there are more")
        # Unlike `stop-at-first-match` within a block, nothing ends a flow's loop.
        each = self.reports_each if walk.is_within_block else self.purpose == "finding"
        if each:
            message = "a value that is found twice is tried twice"
            self.draft.note_finding(walk.span, message, "in number, if that value matches")
        elif self.purpose != "finding":
            self.draft.note(walk.span, "the values are tried only until one matches")
        item = terms.loop_variable(walk.variable, self.draft.next_step, walk.span)
        self.scope = self.scope._replace(extracted=self.scope.extracted | {walk.variable: Fallible(item)})
        return prepare(self.scope, None)._replace(loop=DraftLoop((item,), [], walk.span, each, items))

    def _may_stop_at_first_match(self) -> bool:
        """Alternatives may. In a sequence, each request may prepare for the next."""
        block = self.block
        if self.purpose == "effect" or self.walk or block.mentions("interactsh", "matchers"):
            return False
        if len(self.preparers) == 1:
            return True
        return not (block.sends_what_it_extracts or block.compares_responses or self._hands_on_latest())

    def _unroll(self, payloads: Payloads, merge: bool) -> None:
        """Makes steps of their own for each row of payloads. With `merge`, similar requests share a step."""
        # A `let` is shown with every finding of the rule, so it suits only a value that all of them have.
        may_be_let = self.purpose != "finding" or sum(block.reports for block in self.template.blocks) == 1
        columns = zip(payloads.names, zip(*payloads.rows, strict=True), strict=True)
        self.lets = {
            name: _as_let(name, cells[0], payloads.span)
            for name, cells in columns
            if may_be_let and len(set(cells)) == 1 and not cells[0].reads
        }
        for index, row in enumerate(payloads.rows):
            is_first_row = index == 0
            extracted, sendable = self.scope.extracted, self.sendable
            values = [self.lets.get(name, value) for name, value in zip(payloads.names, row, strict=True)]
            self._restart(payloads, values)
            if not is_first_row and self._rows_interact(payloads):
                self.scope, self.sendable = self.scope._replace(extracted=extracted), sendable
            elif not is_first_row and self.start.numbered and sendable != payloads.ok:
                self._note_rows_after_a_lack(payloads)
            prepared = self._prepare_in_turn(is_first_row)
            for request in self._merged(prepared) if merge and self.block.protocol == "http" else prepared:
                self._send(request)

    @cached_property
    def _exports(self) -> bool:
        """Whether another block uses what this one extracts."""
        others = [other for other in self.template.blocks if other is not self.block]
        names = [name for name in self.block.internal_names if name]
        return any(other.mentions(name, *REQUEST_KEYS, "matchers") for other in others for name in names)

    def _hands_on_latest(self) -> bool:
        """Unless it is told to stop, nuclei sends every request, and other blocks get the latest value."""
        return self._exports and not self.block.written.flag("stop-at-first-match")

    def _each_request_stands_alone(self, payloads: Payloads) -> bool:
        """Without a named internal extractor, nuclei itself sends the requests in no particular order."""
        return len(self.preparers) == 1 or (
            not any(self.block.internal_names)
            and all(any(name in entry.text for name in payloads.names) for entry in self.block.requests)
        )

    def _rows_interact(self, payloads: Payloads) -> bool:
        """A row inherits what earlier rows extracted or lacked, which matters if their requests differ."""
        extracting = self.block.requests[:-1]
        return self.start.numbered and any(
            name in entry.text for name in payloads.names for entry in extracting
        )

    def _restart(self, payloads: Payloads, values: list[Term]) -> None:
        """Goes back to the block's first request, with these values for the payloads."""
        self.scope = self.start._replace(payloads=dict(zip(payloads.names, values, strict=True)))
        if len(self.preparers) > _FEW_REQUESTS:
            extracted = [*self.scope.extracted, *(each.text("name") for each in self.block.extractors)]
            defined = [*extracted, *payloads.names, *self.template.variables.names]
            self.scope = self.scope._replace(repeats=TranslationCache(defined))
        self.sendable = self.payloads_ok = payloads.ok

    def _loop_over(self, payloads: Payloads) -> None:
        """Makes one step for each request, with a `for` over the rows of payloads."""
        # Over tcp, `stop-at-first-match` passes over further ports, but over no row.
        each = self.reports_each or (self.purpose == "finding" and self.block.protocol == "tcp")
        parallel = parallel_setting(self.block, payloads.span)
        if not each and not (self.stops and self.block.protocol == "http"):
            self.draft.note(payloads.span, "the payloads are tried only until one matches")
        for index, prepare in enumerate(self.preparers):
            step = self.draft.next_step
            variables = [terms.loop_variable(name, step, payloads.span) for name in payloads.names]
            self._restart(payloads, variables)
            self.scope = self.scope._replace(request=(self.block.id, index))
            loop = payloads.loop(variables, each)._replace(parallel=parallel)
            self._send(prepare(self.scope, loop))

    def _can_group(self, payloads: Payloads) -> bool:
        """Whether the block can become one `steps … for` over the rows."""
        template, block = self.template, self.block
        is_sequence = (
            len(self.preparers) > 1 and block.protocol == "http" and not block.mentions("@once", "raw")
        )
        if not (template.may_group and is_sequence and len(payloads.rows) > 1):
            return False
        # Only rows that are written out can inherit a value as on nuclei, which is worth a few more steps.
        if len(payloads.rows) <= _FEW_ROWS and self._first_response_varies(payloads):
            return False
        return not template.has_callbacks and not template.variables.mention_any(payloads.names)

    def _first_response_varies(self, payloads: Payloads) -> bool:
        return self.start.numbered and any(name in self.block.requests[0].text for name in payloads.names)

    def _group(self, payloads: Payloads) -> None:
        """Makes the steps for one row, in which the group's variables stand for the payloads."""
        span = payloads.span
        if not self.reports_each:
            self.draft.note(span, "the payloads are tried in order, and only until one matches")
        variables: list[Term] = [LoopTerm(name, (), STRING, span) for name in payloads.names]
        loop, first_step = payloads.loop(variables, self.reports_each), self.draft.next_step
        self.template.group = DraftGroup(loop, first_step)
        self._restart(payloads, variables)
        for index, prepare in enumerate(self.preparers):
            self.scope = self.scope._replace(request=(self.block.id, index))
            prepared = prepare(self.scope, loop)
            # The request may have added a column of paths.
            loop = prepared.loop or loop
            self._send(prepared._replace(loop=None))
        self.template.group = DraftGroup(loop, first_step)
        if self.start.numbered and self.sendable != payloads.ok:
            self._note_rows_after_a_lack(payloads)
        if self._first_response_varies(payloads) and self.block.sends_what_it_extracts:
            message = "on nuclei a name keeps its value where a row finds none; here that rules out a match"
            self.draft.note_risk(span, message, "if a row matches with an earlier row's value")

    def _note_rows_after_a_lack(self, payloads: Payloads) -> None:
        message = "later rows are sent even if a value was not found for an earlier one"
        self.draft.note_risk(payloads.span, message, "if a value is found only for a later row")

    def _prepare_in_turn(self, first_row: bool) -> Iterator[PreparedRequest]:
        """Lazily, since a request may use what the one before it extracted."""
        for index, prepare in enumerate(self.preparers):
            self.scope = self.scope._replace(request=(self.block.id, index))
            is_last = index == len(self.preparers) - 1
            prepared = (
                self._walking(self.walk, prepare) if self.walk and is_last else prepare(self.scope, None)
            )
            if first_row or not prepared.once:
                yield prepared

    def _merged(self, in_turn: Iterator[PreparedRequest]) -> Iterator[PreparedRequest]:
        """The requests, with those that differ in one value folded into a loop."""
        prepared = list(islice(in_turn, 1))
        if self.purpose == "finding":
            # The first alternative can already report when the others are prepared.
            self.template.can_fire = True
        prepared += in_turn
        # The requests that nuclei drops, and those after them, take no part.
        sent = list(takewhile(lambda each: each.ok is not FALSE, prepared))
        if any(each.ok != sent[0].ok for each in sent):
            yield from prepared
            return
        requests = [each.request for each in sent]
        for index, request, loop in merge_alternatives(requests, self.draft, self.reports_each):
            if loop and not loop.each and not self.stops:
                message = "this request is skipped once an earlier one has matched"
                self.draft.note(prepared[index + 1].request.span, message)
            yield PreparedRequest(request, prepared[index].ok, loop)
        yield from prepared[len(sent) :]

    def _send(self, prepared: PreparedRequest) -> None:
        """Makes the request a step, and runs the extractors and matchers on its response."""
        block, written = self.block, self.block.written
        prepared = self._as_sent(prepared)
        request, loop = prepared.request, prepared.loop
        # In turn, a request that lacks a value ends the block; side by side, only it is skipped.
        self.sendable = all_of([self.sendable if self.scope.numbered else self.payloads_ok, prepared.ok])
        if self.sendable is FALSE:
            self.draft.note(request.span, "this request is left out: nuclei never sends it")
            return
        number = self.draft.next_step
        step = self.draft.new_step(request, written.text("id") or written.text("name"), loop)
        response = self._response(prepared, number)
        history = (*self.scope.history, response)
        scope = self.scope._replace(response=response, history=history)
        self.template.remember(block, response)
        # The rule may send a request that nuclei would not; no other block must get a value out of that.
        may_pass_on = self.sendable if self.sendable is not TRUE and self._exports else TRUE
        extraction = run_extractors(
            block, scope, may_pass_on, decisive=not block.matchers and self.purpose != "effect"
        )
        judging = scope._replace(extracted=extraction.for_matchers)
        conditions = [] if self.purpose == "effect" else lower_matchers(block, judging)
        verdict = self._verdict(extraction, conditions)
        self.scope = self.scope._replace(extracted=extraction.for_requests, history=history)
        if verdict is FALSE and not loop:
            response.droppable_redirects = self.scope.request
        else:
            _keep_redirects(extraction.for_requests, self.scope.request)
        attempt = JudgedStep(step, self.sendable, verdict, self.stops)
        if self.purpose == "finding" and attempt.verdict is not FALSE:
            extracts = showable_extracts(extraction.extracts, verdict, self.draft)
            lines = lines_of(block, verdict, conditions, extracts, self.draft)
            attempt = attempt._replace(verdict=lines.verdict, findings=lines.findings)
            step.values, step.evidence = list(lines.values), self._row(step)
            self.template.can_fire = True
        self.attempts += [attempt, *attempts_at_hops(attempt, self.draft)]

    def _as_sent(self, prepared: PreparedRequest) -> PreparedRequest:
        request = prepared.request
        if self.scope.request not in self.template.unfollowed or not isinstance(request, HttpDraft):
            return prepared
        message = "this request follows no redirect, because its first response is what is used later"
        self.draft.note_risk(
            request.span, message, "if it is redirected, and the page that it leads to matters"
        )
        return prepared._replace(request=without_redirects(request))

    def _row(self, step: DraftStep) -> list[Term]:
        """The payloads of the current request, which nuclei shows with a finding."""
        # nuclei forgets the row of a tcp request while it awaits a callback.
        if not self.scope.payloads or (self.block.protocol == "tcp" and self.template.sent_callback):
            return []
        span = self.block.written.span_of("payloads")
        rows = step.loop.rows if step.loop else []
        shown: list[Term] = []
        for column, (name, value) in enumerate(self.scope.payloads.items()):
            cells = [row[column] for row in rows] if isinstance(value, LoopTerm) else [value]
            if self.template.has_callbacks and any(terms.mentions(cell, "callback_host") for cell in cells):
                message = f"the payload {quoted(name)} holds the callback host, and is not shown"
                self.draft.note_finding(span, message, "wherever it is printed")
            elif isinstance(value, LoopTerm):
                shown.append(value)
            elif name in self.lets:
                shown.append(value.args[0] if value.is_call("string") else value)
            else:
                shown.append(terms.capture(name, value, step.number, span))
        return shown

    def _response(self, prepared: PreparedRequest, step: int) -> ResponseParts:
        match request := prepared.request:
            case HttpDraft():
                response: ResponseParts = HttpParts(self.block, step, request)
            case TcpDraft():
                response = TcpParts(self.block, step, request)
            case TlsDraft():
                response = TlsParts(step)
            case _:
                assert_never(request)
        response.awaits_callback = self._track_callback(prepared)
        response.payload_names = self.scope.payloads.keys()
        return response

    def _track_callback(self, prepared: PreparedRequest) -> bool:
        """Records whether the request asks for a callback, and says whether its response awaits one."""
        if not self.template.has_callbacks:
            return False
        values = sent_values(prepared.request, prepared.loop)
        asks_for_callback = any(terms.mentions(value, "callback_host") for value in values)
        if asks_for_callback:
            self.template.sent_callback = True
        if not self.block.compares_responses:
            return asks_for_callback
        # Each response takes over the callbacks of those before it.
        is_last = len(self.scope.history) + 1 == len(self.preparers)
        return self.template.sent_callback and is_last

    def _verdict(self, extraction: ExtractorResults, conditions: list[Term]) -> Term:
        block = self.block
        if self.purpose == "effect":
            return FALSE
        if block.matchers:
            verdict = joined_matchers(block, conditions)
            protocols = [
                part
                for part in terms.operands_of("and", verdict)
                if part.is_call("called_back") and part.args
            ]
            # Each callback is judged alone, so none is both dns and http.
            return FALSE if len(protocols) > 1 else with_one_protocol(verdict, self.draft)
        if self.purpose == "finding":
            return with_one_protocol(extraction.found_visible, self.draft)
        return any_of([extraction.found_visible, extraction.found_internal]) if block.extractors else TRUE
