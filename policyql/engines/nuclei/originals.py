"""Runs a test against a template as its author wrote it, whether or not it can be imported."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from policyql import ir
from policyql.engines.loopback.endpoint import Endpoint, Protocol, protocol_for
from policyql.engines.loopback.fence import RedirectFence
from policyql.engines.loopback.tls import CertificateError
from policyql.engines.loopback.wire import encoding_bodies
from policyql.engines.nuclei.batch import BatchResult, Job
from policyql.engines.nuclei.callbacks import Interactsh
from policyql.engines.nuclei.confinement import (
    RUNS_INTO_THE_PORT,
    TARGET_NAMES,
    Confined,
    NotConfinedError,
    confine,
)
from policyql.engines.nuclei.original_pinning import UnpinnedError, pin_original
from policyql.engines.nuclei.staging import LEAVES_LOOPBACK, NO_LISTENER, StagingError, predict
from policyql.engines.nuclei.values import described, found_by
from policyql.evaluator import (
    Answer,
    EvaluationError,
    Found,
    HttpMessage,
    Message,
    Outcome,
    ReadFile,
    Scan,
    ScriptedServer,
    Server,
    has_expected_findings,
    scan_for_test,
    unmet_expectations,
)
from policyql.evaluator.messages import TlsMessage
from policyql.evaluator.trace import texts_of
from policyql.functions.patterns import valid_text
from policyql.functions.tls import VERSIONS
from policyql.functions.types import EXTRACTED
from policyql.importers.rules.naming import legal_name
from policyql.testing.reasons import wrong_findings
from policyql.testing.spelling import spell

OFF_TARGET = "the template could reach past the test's server"
_VALUES_SHOWN = 10


class OriginalCase(NamedTuple):
    text: str
    # Its import, with spans in `text`. None if it has none.
    rule: ir.Rule | None
    test: ir.Test
    read_file: ReadFile | None = None
    read_word_list: Callable[[str], bytes] | None = None


class StagedOriginal(NamedTuple):
    """A test that is being served."""

    rule: ir.Rule | None
    test: ir.Test
    server: ScriptedServer
    predicted: Outcome
    fence: RedirectFence
    endpoint: Endpoint
    job: Job
    scan: Scan


def original_inputs(text: str, inputs: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    """A rule's inputs under the template's own names, such as `apiKey` for `api_key`."""
    given = dict(inputs)
    placeholders = " ".join(re.findall(r"\{\{(.*?)\}\}", text)) if given else ""
    names = sorted(set(re.findall(r"\w[\w-]*", placeholders)) - TARGET_NAMES)
    return given | {name: given[legal_name(name)] for name in names if legal_name(name) in given}


def stage_original(case: OriginalCase, endpoint: Endpoint, listener: Interactsh | None) -> StagedOriginal:
    """Starts to play the test's server on `endpoint`. Raises `StagingError`."""
    test, inputs = case.test, original_inputs(case.text, case.test.inputs)
    text, rule = _pinned(case)
    confined = _confined(text, case, inputs)
    if confined.uses_callbacks and listener is None:
        raise StagingError("not_run", NO_LISTENER)
    scan = scan_for_test(test, endpoint.url())
    try:
        server = ScriptedServer(rule, test, scan, case.read_file)
        predicted = predict(rule.replace(tests=(test,)), server, scan) if rule else Outcome([], [], {})
    except CertificateError as error:
        raise StagingError("not_run", str(error)) from None
    except EvaluationError as error:
        raise StagingError("failed", str(error)) from None
    served = encoding_bodies(_with_queries_as_written(server, predicted))
    fence = RedirectFence(served, confined.follows_redirects, predicted, endpoint)
    if fence.crossed:
        raise StagingError("not_run", LEAVES_LOOPBACK)
    endpoint.play(
        listener.known_as(scan.callback_host, fence) if listener else fence,
        protocol=protocol_for(rule) if rule else _protocol(confined),
        expected=predicted.requests if rule else _handshakes(confined, endpoint),
        call_back=listener.call_back if listener else None,
    )
    job = Job(confined.text, scan.url, tuple(inputs.items()))
    return StagedOriginal(rule, test, server, predicted, fence, endpoint, job, scan)


def _pinned(case: OriginalCase) -> tuple[str, ir.Rule | None]:
    """The template and its import, with the random values that the evaluator draws."""
    if case.rule is None:
        return case.text, None
    try:
        return pin_original(case.text, case.rule)
    except UnpinnedError:
        used = {part.name for part in case.test.walk() if isinstance(part, ir.Variable)}
        if any(let.name in used for let in case.rule.lets):
            reason = "the test uses a random value that cannot be fixed in the template"
            raise StagingError("not_run", reason) from None
        return case.text, case.rule


def _with_queries_as_written(server: Server, predicted: Outcome) -> Server:
    """nuclei may send a template's `?a=&b=1` as `?a&b=1`, and a test is written for the former."""

    def shortened(target: bytes) -> bytes:
        return re.sub(rb"([?&][^&=]*)=(?=&|\Z)", rb"\1", target)

    written = {
        shortened(each.target): each.target for each in predicted.requests if isinstance(each, HttpMessage)
    }
    exact = {each.target for each in predicted.requests if isinstance(each, HttpMessage)}

    def serve(message: Message) -> Answer | None:
        if isinstance(message, HttpMessage) and message.target not in exact:
            message = message._replace(target=written.get(message.target, message.target))
        return server(message)

    return serve


def _confined(text: str, case: OriginalCase, inputs: Mapping[str, bytes]) -> Confined:
    if re.search(r"(?m)^(?:rules|groups):", text):
        scanner = "afrog" if re.search("(?m)^id:", text) else "xray"
        raise StagingError(
            "not_run", f"nuclei cannot run an {scanner} PoC; `--engine builtin` runs this test"
        )
    try:
        confined = confine(text, case.read_word_list, inputs)
    except NotConfinedError as error:
        raise StagingError("not_run", f"{OFF_TARGET}: {error}") from None
    if confined.needs_base_path and not case.test.base.strip(b"/"):
        raise StagingError("not_run", f'{OFF_TARGET}: {RUNS_INTO_THE_PORT}; give the test a `base: "/app"`')
    return confined


def _protocol(confined: Confined) -> Protocol:
    if len(confined.protocols) > 1:
        return "any"
    if "tcp" in confined.protocols:
        return "dialogue" if confined.has_dialogue else "tcp"
    return "tls" if "ssl" in confined.protocols else "http"


def _handshakes(confined: Confined, endpoint: Endpoint) -> list[Message]:
    """Among other protocols, a handshake would be taken for the start of https without this hint."""
    return [TlsMessage(endpoint.port, VERSIONS[0], VERSIONS[-1])] if confined.protocols > {"ssl"} else []


def fault_of_original(staged: StagedOriginal, result: BatchResult) -> str:
    """Why the test fails, or nothing if it passes. Each line that nuclei printed is one finding."""
    test = staged.test
    lines = [Found(each.name, each.title, each.severity, {}) for each in result.printed]
    if not has_expected_findings(test, lines):
        return "on nuclei, " + wrong_findings(test, lines).replace("the rule", "the template", 1)
    readings = [_reading(staged, BatchResult([line])) for line in result.findings]
    for expectation, _ in unmet_expectations(staged.rule, test, staged.server, readings):
        shown = described(result, _VALUES_SHOWN) or "nothing"
        return f"`expect {spell(expectation)}` is false: nuclei extracted {shown}"
    return ""


def _reading(staged: StagedOriginal, line: BatchResult) -> Found:
    """One line of output, with its values under the names that `expect` can use."""
    [printed] = line.printed
    values = tuple(text.encode() for text in printed.evidence)
    named: dict[str, ir.Value]
    if staged.rule:
        named = _as_imported(staged.rule, staged.predicted, line)
    else:
        # The only other name that the checker allows is that of the one visible extractor.
        parts = [part for each in staged.test.expects for part in each.walk()]
        named = {part.name: values for part in parts if isinstance(part, ir.Variable)}
    return Found(printed.name, printed.title, printed.severity, {EXTRACTED: values, **named})


def _as_imported(rule: ir.Rule, predicted: Outcome, line: BatchResult) -> dict[str, ir.Value]:
    """The import's reported names, for a line that holds the values without names.

    Meta is read by its key. Another name has its predicted value if the line shows that, or else gets what is
    left over.
    """
    [printed] = line.printed
    meta, keys = dict(printed.meta), dict(rule.meta)
    # An import reports a payload as evidence where it cannot be meta.
    shown = {*printed.evidence, *(text for key, text in meta.items() if key not in keys.values())}

    def is_shown(name: str, value: ir.Value) -> bool:
        texts = {meta.get(keys[name])} if name in keys else shown
        return texts.issuperset(map(valid_text, texts_of(value)))

    def confirmed(found: Found) -> dict[str, ir.Value]:
        return {name: value for name, value in found.reported.items() if is_shown(name, value)}

    names = tuple(dict.fromkeys(variable.name for variable in rule.all_reported if variable.name not in keys))
    likeliest = sorted(
        predicted.findings, key=lambda found: (found.name != printed.name, -len(confirmed(found)))
    )
    alike = [found._replace(name=printed.name, bare=names) for found in likeliest[:1]]
    [read] = found_by(line, rule.replace(reported=tuple(rule.all_reported), bare=names), alike)
    return {**read.reported, **(confirmed(alike[0]) if alike else {})}
