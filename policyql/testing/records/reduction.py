"""Reduces a run's answers to what the rule's clauses need, and replaces the rest of that by look-alikes.

No list of patterns can tell a secret from other text, so all text counts as one. A change is tried, and kept
if the rule takes the same course. For `capture key = extract(body, "(?m)^(\\w+_TOKEN)=\\S{6}")`:

    the answer          HOST=db⏎CI_TOKEN=s3cr3t⏎PORT=5432
    1. leave out        CI_TOKEN=s3cr3t⏎
    2. disguise         xx_TOKEN=xxxxxx⏎
    3. check the rest   `_TOKEN=` cannot be changed, and the rule spells it, so it may be printed

If text is left that the rule does not spell, there is no recording.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any

from policyql import ir
from policyql.evaluator import Answer, Outcome, Scan
from policyql.evaluator.values import Seen
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir.walk import calls_to, operands_of, variables_in
from policyql.testing.records.echoes import reads_response
from policyql.testing.records.look_alikes import distinct_look_alikes, walked_words
from policyql.testing.records.masking import any_of, drawn_values
from policyql.testing.records.public_text import WORD, PublicText
from policyql.testing.records.rehearsal import attempts_of, versions_read
from policyql.testing.records.sketch import Sketch, SketchedPiece, Text, cut, runs_of
from policyql.testing.values_seen import TESTS

_HASHES = ("md5", "sha1", "sha256", "sha512", "hmac_sha256", "favicon_hash")
_BLOCK = re.compile(rb"(?s).{1,2048}")
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_CHARACTER = re.compile(rb"(?s)[\xc2-\xf4][\x80-\xbf]{1,3}|.")
# Group 1 is what a string holds, and group 2 a number.
_JSON_VALUE = re.compile(rb'"((?:[^"\\]|\\.)*)"|(-?[0-9][0-9.e+-]*)')
_SHORT_JSON_BYTES = 2048
# So many marks in a row may be a secret, even if the rule spells each of them somewhere.
_TELLING_MARKS = 4
# Each filler, with the text for which it is worth a try. The first that will do is taken.
_FILLERS = {
    b"x": rb"", b"a": rb"[a-z]", b"X": rb"[A-Z]", b"A": rb"[A-Z]", b"1": rb"[0-9]", b"0": rb"[0-9]",
    b"9": rb"[0-9]",
}  # fmt: skip
# These stay, for a look-alike to be recognisable as lines, a path or a version.
_LAYOUT = (b"\r", b"\n", b".", b"/")
# A few seconds for each of the two stages, and besides that so many passes over the answers.
_WORK = 40_000_000
_PASSES = 60
_LONGEST_COMMON_NAME = 64
_JSON_STYLES = ((",", ":"), (", ", ": "), (", ", " : "))


class NeedsRealText(Exception):
    """The course of the run cannot be kept without text that may be secret. The message quotes none."""

    def __init__(self, reason: str, clause: ir.Match | ir.Capture | None = None) -> None:
        super().__init__(reason)
        self.clause = clause


def reduced(
    rule: ir.Rule, live: Outcome, versions: Sequence[Sequence[Answer | None]], scan: Scan
) -> tuple[list[Answer | None], Scan]:
    """The answers and the scan to record, from the first version of the answers that keeps the course."""
    _refuse_known_hashes(live)
    sketches = (Sketch(rule, live, answers, scan, shortest) for answers in versions for shortest in (4, 1))
    sketch = next((each for each in sketches if each.holds()), None)
    if sketch is None:
        raise NeedsRealText("the verdict depends on something that a test's server cannot send")
    allowance = _WORK + _PASSES * sketch.work
    _rename_certificates(sketch)
    _leave_out(sketch, sketch.work + allowance)
    _keep_versions(sketch, live)
    public = PublicText(rule, drawn_values(rule, live))
    until = sketch.work + allowance
    _disguise_walked_items(sketch, live, until)
    _disguise(sketch, public, until)
    for text in sketch.texts:
        for real, run in runs_of(text):
            if real and not public.explains(b"".join(piece.data for piece in run)):
                raise NeedsRealText("no look-alike of the server's text gives the same verdict")
    return sketch.answers(), sketch.scan()


def _refuse_known_hashes(live: Outcome) -> None:
    for attempt in attempts_of(live):
        for judgement in attempt.all_judgements:
            if any(_hashes_server_text(test, judgement.seen) for test in _met_constants(judgement.seen)):
                raise NeedsRealText("only the server's real text has this hash", judgement.clause)


def _met_constants(seen: Seen) -> Iterator[ir.Expression]:
    """The tests that found a value to be, or to hold, a constant."""
    for test, held in seen:
        if isinstance(test, TESTS) and any(isinstance(each, ir.Constant) for each in operands_of(test)):
            operator = test.operator if isinstance(test, ir.Compare) else "=="
            if (operator, held) in (("==", True), ("!=", False)):
                yield test


def _hashes_server_text(test: ir.Expression, seen: Seen) -> bool:
    texts = {id(expression) for expression, value in seen if value != b""}
    hashed = (text for call in calls_to(_HASHES, test) for text in call.arguments if id(text) in texts)
    return any(
        reads_response(text) or any(each.kind in ("capture", "input") for each in variables_in(text))
        for text in hashed
    )


def _rename_certificates(sketch: Sketch) -> None:
    """A subject or an issuer stays a well-formed name if it can, so that a real server can send it."""
    certificates = [reply.certificate for reply in sketch.replies if reply]
    fields = [each.get(field, []) for each in certificates for field in ("cert_subject", "cert_issuer")]
    names = _grouped([(text[0].data, text[0]) for field in fields for text in field if len(text) == 1])
    for number, equal_names in enumerate(names, 1):
        length = min(len(equal_names[0].data), _LONGEST_COMMON_NAME)
        sketch.change(equal_names, _always((b"CN=%d" % number).ljust(length, b"x")))


def _leave_out(sketch: Sketch, until: int) -> None:
    """From large units to small. Stopping early only makes the recording longer."""
    sketch.change_most([name + value for name, value in sketch.headers], _nothing, until)
    sketch.change_most([*sketch.bodies, *sketch.certificate_texts], _nothing, until)
    _rename_redirects(sketch)
    texts = [*(header.value for header in sketch.headers), *sketch.certificate_texts]
    for body in sketch.bodies:
        if _prune_json(sketch, body, until) and len(body[0].data) <= _SHORT_JSON_BYTES:
            body[:] = _keeping_json_syntax(body[0].data)
        else:
            texts.append(body)
    for unit in (_BLOCK, _LINE, WORD, WORD):
        for text in texts:
            cut(text, unit)
        pieces = [[piece] for text in texts for piece in text if piece.real or piece.echo]
        # The lines that are left stay apart.
        pieces = [each for each in pieces if unit is not WORD or each[0].data != b"\n"]
        sketch.change_most(pieces, _nothing, until)
        if unit is _BLOCK:
            # What stays of a long text is there for its length, or as the distance between two places.
            long = [[piece] for text in texts if len(text) > 2 for piece in text if piece.real]
            sketch.change_most([each for each in long if len(each[0].data) > 1024], _filled(b"x"), until)


def _rename_redirects(sketch: Sketch) -> None:
    """Where a redirect leads matters only if the rule looks."""
    for position, reply in enumerate(sketch.replies, 1):
        if reply and reply.answer.status in REDIRECT_STATUSES:
            for name, value in reply.headers:
                if sketch.joined(name).lower() == b"location":
                    sketch.change(value[:1], _always(b"/moved-%d" % position))


def _prune_json(sketch: Sketch, body: Text, until: int) -> bool:
    """Leaves out whole members, since hardly a line or word can go without spoiling the document."""
    if len(body) != 1 or not body[0].data.lstrip().startswith((b"{", b"[")):
        return False
    try:
        document = [json.loads(body[0].data)]
    except (ValueError, RecursionError):
        return False

    def holds(style: tuple[str, str]) -> bool:
        text = json.dumps(document[0], ensure_ascii=False, separators=style).encode(errors="replace")
        return sketch.work < until and sketch.change(body, _always(text), real=True)

    if style := next(filter(holds, _JSON_STYLES), None):
        containers = [document[0]]
        while containers:
            if isinstance(container := containers.pop(), dict | list):
                _drop_members(container, 0, len(container), lambda: holds(style))
                members = container.values() if isinstance(container, dict) else container
                containers += members if sketch.work < until else ()
    return style is not None


def _keeping_json_syntax(document: bytes) -> Text:
    """Only keys, strings and numbers are left to disguise, so the look-alike is JSON too."""
    pieces, done = [], 0
    for found in _JSON_VALUE.finditer(document):
        start, end = found.span(found.lastindex or 0)
        pieces += [SketchedPiece(document[done:start], real=False), SketchedPiece(document[start:end])]
        done = end
    return [*pieces, SketchedPiece(document[done:], real=False)]


def _drop_members(container: Any, start: int, end: int, holds: Callable[[], bool]) -> None:
    """Drops as many as it can of the members from `start` to `end`, by halving."""
    is_object = isinstance(container, dict)
    members = list(container.items() if is_object else container)
    fill = container.update if is_object else container.extend
    container.clear()
    fill(members[:start] + members[end:])
    if start == end or holds():
        return
    container.clear()
    fill(members)
    if end - start > 1:
        middle = (start + end) // 2
        _drop_members(container, middle, end, holds)
        _drop_members(container, start, middle, holds)


def _keep_versions(sketch: Sketch, live: Outcome) -> None:
    """Marks the version numbers that the rule compares as no secret."""
    versions = any_of(versions_read(live))
    for text in (*(header.value for header in sketch.headers), *sketch.bodies, *sketch.certificate_texts):
        pieces: Text = []
        for real, run in runs_of(text):
            parts = versions.split(b"".join(piece.data for piece in run))
            pieces += (
                [SketchedPiece(part, real=at % 2 == 0) for at, part in enumerate(parts)] if real else run
            )
        text[:] = pieces


def _disguise_walked_items(sketch: Sketch, live: Outcome, until: int) -> None:
    """Each item leads to a request of its own, so a few fillers would not go round."""
    if not (walked := walked_words(live)):
        return
    for text in sketch.texts:
        cut(text, WORD)
    groups = _grouped([(word.data, word) for text in sketch.texts for word in text if word.data in walked])
    look_alikes = distinct_look_alikes([group[0].data for group in groups])
    sketch.change_most(groups, look_alikes.__getitem__, until)


def _disguise(sketch: Sketch, public: PublicText, until: int) -> None:
    """Replaces whole words, then the characters of the words that are left, then what no filler suits."""
    _disguise_words(sketch, until)
    characters = _cut_into_characters(sketch, public)
    _fill(sketch, characters, until)
    _try_the_rules_characters(sketch, public, characters, until)


def _disguise_words(sketch: Sketch, until: int) -> None:
    """Equal words are changed together first, since the rule may compare one with the other."""
    for text in sketch.texts:
        cut(text, WORD)
    words = [piece for text in sketch.texts for piece in text if piece.real]
    for word in words:
        word.real = word.data not in _LAYOUT
    numbers = [word for word in words if word.real and word.data.isdigit()]
    sketch.change_most(_grouped([(word.data, word) for word in numbers]), _filled(b"1"), until)
    _fill(sketch, [(word.data, word) for word in words], until)


def _cut_into_characters(sketch: Sketch, public: PublicText) -> list[tuple[Hashable, SketchedPiece]]:
    """Cuts up the real words that the rule does not spell. A character's key is its word and position."""
    characters: list[tuple[Hashable, SketchedPiece]] = []
    for text in sketch.texts:
        pieces: Text = []
        for word in text:
            if word.real and not public.spells(word.data):
                parts = [SketchedPiece(each) for each in _CHARACTER.findall(word.data)]
                characters += [((word.data, at), part) for at, part in enumerate(parts)]
                pieces += parts
            else:
                pieces.append(word)
        text[:] = pieces
    return characters


def _try_the_rules_characters(
    sketch: Sketch, public: PublicText, characters: Sequence[tuple[Hashable, SketchedPiece]], until: int
) -> None:
    """For a place that takes no letter or digit, such as one that a pattern gives as `[#$%]`."""
    keys = {piece: key for key, piece in characters}
    doubtful = [piece for text in sketch.texts for piece in _doubtful(text, public)]
    for group in _grouped([(keys.get(piece, piece), piece) for piece in doubtful]):
        others = (each for each in public.characters if each != group[0].data and sketch.work < until)
        for other in others:
            if sketch.change(group, _always(other)):
                break


def _doubtful(text: Text, public: PublicText) -> Iterator[SketchedPiece]:
    """The pieces that no filler suits, and that do not plainly come from the rule."""
    for real, run in runs_of(text):
        if real and not public.explains(b"".join(piece.data for piece in run)):
            yield from (piece for piece in run if len(piece.data.decode(errors="replace")) == 1)
        elif real:
            for is_word, group in groupby(run, lambda piece: piece.data.isalnum()):
                marks = list(group)
                spelled = public.spells(b"".join(piece.data for piece in marks))
                if not is_word and not spelled and len(marks) >= _TELLING_MARKS:
                    yield from marks


def _fill(sketch: Sketch, keyed: Sequence[tuple[Hashable, SketchedPiece]], until: int) -> None:
    """Gives each piece the first filler that will do: with the others of its key, or failing that alone."""
    for filler in _FILLERS:
        sketch.change_most(
            _grouped([pair for pair in keyed if _may_suit(filler, pair[1])]), _filled(filler), until
        )
    repeated = [piece for group in _grouped(keyed) if len(group) > 1 for piece in group]
    for filler in _FILLERS:
        sketch.change_most(
            [[piece] for piece in repeated if _may_suit(filler, piece)], _filled(filler), until
        )


def _may_suit(filler: bytes, piece: SketchedPiece) -> bool:
    return piece.real and bool(re.search(_FILLERS[filler], piece.data))


def _grouped(keyed: Sequence[tuple[Hashable, SketchedPiece]]) -> list[Text]:
    """The pieces that are still real, in one group for each key."""
    groups: dict[Hashable, Text] = defaultdict(list)
    for key, piece in keyed:
        if piece.real:
            groups[key].append(piece)
    return list(groups.values())


def _filled(filler: bytes) -> Callable[[bytes], bytes]:
    return lambda data: filler * len(data)


def _always(replacement: bytes) -> Callable[[bytes], bytes]:
    return lambda _: replacement


_nothing = _always(b"")
