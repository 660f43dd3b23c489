"""The inputs and answers of a run, cut into pieces that may change while the run stays the same.

`Sketch.change` edits some pieces, runs the rule on the result, and takes the edit back if the run's course is
no longer the live one. So a sketch always replays the run, however far it has been reduced.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.evaluator import Answer, EvaluationError, Outcome, Scan
from policyql.testing.records.echoes import Echo, echoes_in
from policyql.testing.records.handshakes import fields_read, texts_in, with_texts
from policyql.testing.records.masking import any_of
from policyql.testing.records.rehearsal import (
    attempts_of,
    detailed_course,
    first_askings,
    fits_a_reply,
    rehearse,
)

# Work is counted in bytes of answers. These are what a request and a piece cost besides.
_REQUEST_WORK = 3000
_PIECE_WORK = 10


@dataclass(eq=False, slots=True)
class SketchedPiece:
    data: bytes
    # Whether the data is still the server's or the operator's own, and so may be a secret.
    real: bool = True
    # If set, the data follows the value of this expression.
    echo: Echo | None = None


Text: TypeAlias = list[SketchedPiece]


class SketchedHeader(NamedTuple):
    """It is left out once its name is empty."""

    name: Text
    value: Text


class SketchedReply(NamedTuple):
    answer: Answer
    headers: list[SketchedHeader]
    body: Text
    # The texts of a certificate that the rule reads, by field.
    certificate: dict[str, list[Text]]


class Sketch:
    def __init__(
        self, rule: ir.Rule, live: Outcome, answers: Sequence[Answer | None], scan: Scan, shortest_echo: int
    ) -> None:
        """`answers` stand for those of `live`. A shorter value than `shortest_echo` is there by chance."""
        self._rule, self._scan, self._course = rule, scan, detailed_course(live)
        self._echoed: Mapping[Echo, bytes] = {}
        self.work = 0
        self.inputs = {name: [SketchedPiece(value)] for name, value in scan.inputs.items()}
        # Taken from the first run that holds. The live run's would not do, as its target has another name.
        self._first_askings: list[int] | None = None
        sought: dict[int, dict[bytes, Echo]] = {}
        for echo, value in echoes_in(live).items():
            if len(value) >= shortest_echo:
                sought.setdefault(echo.attempt, {}).setdefault(value, echo)
        self._answers = answers
        # For each answer, the values that its step looks for in it.
        self._sought = [
            sought.get(position, {})
            for position, attempt in enumerate(attempts_of(live))
            for _ in attempt.exchanges
        ]
        self._cut_answers(range(len(answers)), self._sought)
        if self.holds() and (sources := self._first_askings) and len(set(sources)) < len(sources):
            self._share_replies(sources)

    def _cut_answers(self, sources: Sequence[int], sought: Sequence[Mapping[bytes, Echo]]) -> None:
        """`sources` has, for each request, the position of the answer that it gets."""
        read = fields_read(self._rule)
        answers = {at: self._answers[at] for at in sources}
        replies = {at: answer and _reply(answer, sought[at], read) for at, answer in answers.items()}
        self.replies = list(replies.values())
        self._given = [replies[at] for at in sources]
        self._echoes = {piece.echo for text in self.texts for piece in text if piece.echo}

    def _share_replies(self, sources: Sequence[int]) -> None:
        """Gives a repeated request the same reply again, as a test does, if that keeps the course."""
        sought_by_all = list(self._sought)
        for source, sought in zip(sources, self._sought, strict=True):
            sought_by_all[source] = sought | sought_by_all[source]
        # What a later step looks for is no echo if it was captured from this very reply.
        for choice in (sought_by_all, self._sought):
            self._cut_answers(sources, choice)
            if self.holds():
                return
        self._cut_answers(range(len(sources)), self._sought)

    @property
    def headers(self) -> list[SketchedHeader]:
        return [header for reply in self.replies if reply for header in reply.headers]

    @property
    def bodies(self) -> list[Text]:
        return [reply.body for reply in self.replies if reply]

    @property
    def certificate_texts(self) -> list[Text]:
        fields = (field for reply in self.replies if reply for field in reply.certificate.values())
        return [text for field in fields for text in field]

    @property
    def texts(self) -> list[Text]:
        of_headers = (text for header in self.headers for text in header)
        return [*self.inputs.values(), *of_headers, *self.bodies, *self.certificate_texts]

    def scan(self) -> Scan:
        return self._scan._replace(inputs={name: self.joined(text) for name, text in self.inputs.items()})

    def answers(self) -> list[Answer | None]:
        return [reply and self._answer(reply) for reply in self._given]

    def joined(self, text: Text) -> bytes:
        """The text as it now reads, with each echo at its present value."""
        data = b"".join(
            [self._echoed.get(each.echo, b"") if each.echo and each.data else each.data for each in text]
        )
        self.work += len(data) + _PIECE_WORK * len(text)
        return data

    def holds(self) -> bool:
        """Whether the rule takes the same course as it did on the real server."""
        before = self._echoed
        if len(self.replies) < len(self._given):
            # In a shared reply, an echo could be its own source, and so keep the server's text alive.
            self._echoed = {}
        # An echo is known only once the run gets to it, so each round settles at least one more.
        for _ in range(len(self._echoes) + 1):
            self.work += _REQUEST_WORK * len(self._given)
            try:
                outcome = rehearse(self._rule, self.answers(), self.scan())
            except EvaluationError:
                break
            found = echoes_in(outcome) if self._echoes else {}
            echoed = {echo: value for echo, value in found.items() if echo in self._echoes}
            if echoed == self._echoed:
                if detailed_course(outcome) == self._course and self._repeats_alike(outcome):
                    return True
                break
            self._echoed = echoed
        self._echoed = before
        return False

    def _repeats_alike(self, outcome: Outcome) -> bool:
        if self._first_askings is None:
            self._first_askings = first_askings(outcome)
        return first_askings(outcome) == self._first_askings

    def change(
        self, pieces: Sequence[SketchedPiece], to: Callable[[bytes], bytes], real: bool = False
    ) -> bool:
        """Changes all the pieces, or none if the rule would notice."""
        before = [piece.data for piece in pieces]
        for piece in pieces:
            piece.data = to(piece.data)
        held = self.holds()
        for piece, data in zip(pieces, before, strict=True):
            piece.data, piece.real = (piece.data, real) if held else (data, piece.real)
        return held

    def change_most(self, groups: Sequence[Text], to: Callable[[bytes], bytes], until: int) -> None:
        """Changes every group that can be changed, by halving, or stops when the work reaches `until`."""
        if not groups or self.work >= until:
            return
        if not self.change([piece for group in groups for piece in group], to) and len(groups) > 1:
            middle = len(groups) // 2
            self.change_most(groups[middle:], to, until)
            self.change_most(groups[:middle], to, until)

    def _answer(self, reply: SketchedReply) -> Answer:
        headers = [(self.joined(name).decode("latin-1"), self.joined(value)) for name, value in reply.headers]
        kept = tuple(header for header in headers if fits_a_reply(*header))
        certificate = {name: list(map(self.joined, texts)) for name, texts in reply.certificate.items()}
        handshake = reply.answer.handshake and with_texts(reply.answer.handshake, certificate)
        return reply.answer._replace(headers=kept, body=self.joined(reply.body), handshake=handshake)


def cut(text: Text, unit: re.Pattern[bytes]) -> None:
    """Joins the real pieces that are neighbours, and cuts them anew into matches of `unit`."""
    pieces: Text = []
    for real, run in runs_of(text):
        pieces += map(SketchedPiece, unit.findall(b"".join(piece.data for piece in run))) if real else run
    text[:] = pieces


def runs_of(text: Text) -> Iterator[tuple[bool, Text]]:
    """The stretches of real pieces, and those between them."""
    for real, run in groupby((piece for piece in text if piece.data), lambda piece: piece.real):
        yield real, list(run)


def _reply(answer: Answer, sought: Mapping[bytes, Echo], handshake_fields: Collection[str]) -> SketchedReply:
    """Cuts an answer at each value that the rule looks for in it, in any letter case."""
    echoes = {value.lower(): echo for value, echo in sought.items()} | dict(sought)
    pattern = re.compile(any_of(list(sought)).pattern, re.IGNORECASE)

    def pieces(data: bytes) -> Text:
        parts = pattern.split(data) if sought else [data]
        return [
            SketchedPiece(part, False, echoes.get(part) or echoes[part.lower()])
            if position % 2
            else SketchedPiece(part)
            for position, part in enumerate(parts)
        ]

    headers = [
        SketchedHeader([SketchedPiece(name.encode("latin-1"))], pieces(value))
        for name, value in answer.headers
    ]
    texts = texts_in(answer.handshake, handshake_fields) if answer.handshake else {}
    certificate = {name: list(map(pieces, each)) for name, each in texts.items()}
    return SketchedReply(answer, headers, pieces(answer.body), certificate)
