"""Parses the part of JavaScript that a boolean `flow` needs.

flow       := {"set" "(" string "," string ")" [";"]} statements
statements := {statement [";"]}
statement  := "if" "(" expression ")" statement | "{" statements "}" | loop | expression
loop       := "for" "(" ["let" | "const" | "var"] name "of" "iterate" "(" template-value ")" ")"
              "{" "set" "(" string "," name ")" [";"] call [";"] "}"
"""

from __future__ import annotations

from itertools import takewhile
from typing import Literal, NamedTuple

from policyql.diagnostics import quoted
from policyql.importers.formula import Dialect, FormulaNode, FormulaParser, parts_of
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.scope import Template
from policyql.importers.nuclei.walks import Walk
from policyql.importers.refusal import RefusalError, unsupported_flow
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import text
from policyql.importers.yaml.document import Scalar, to_bytes
from policyql.source import Span

_DIALECT = Dialect(
    r"""(?:\s++|//.*+|/\*[\s\S]*?\*/)*+(?:
        (?P<number>[0-9]{1,9}+)
      | (?P<string>"[^"\\\n]*+"|'[^'\\\n]*+')
      | (?P<name>[A-Za-z_$][\w$]*+)
      | (?P<symbol>&&|\|\||[!(),;{}&|.\[\]])
    )?""",
    {"||": 1, "&&": 2, "|": 3, "&": 4},
)
_OPERATORS: dict[str, Literal["and", "or", "not"]] = {"&&": "and", "||": "or", "!": "not"}


class Flow(NamedTuple):
    """`run` runs blocks one after another, and is true if any is. `then` does so with statements."""

    kind: Literal["run", "then", "and", "or", "not"]
    span: Span
    operands: tuple[Flow, ...] = ()
    blocks: tuple[RequestBlock, ...] = ()
    # For a `run` of one block in a loop.
    walk: Walk | None = None

    @property
    def all_blocks(self) -> list[RequestBlock]:
        return [*self.blocks, *(block for operand in self.operands for block in operand.all_blocks)]


def parse_flow(script: Scalar, template: Template) -> tuple[dict[str, Term], Flow]:
    """The names that the script first sets to constants, and the rest of it."""
    return _FlowParser(script, template).parse()


def _iterated(formula: FormulaNode) -> str | None:
    """The name in `iterate(template.name)`."""
    if formula.kind != "call" or formula.text != "iterate" or len(formula.operands) != 1:
        return None
    return _extracted_name(formula.operands[0])


def _extracted_name(value: FormulaNode) -> str | None:
    """The name in `template.name` or `template["name"]`."""
    if value.kind not in ("field", "index") or value.operands[0][:2] != ("name", "template"):
        return None
    if value.kind == "field":
        return value.text
    return value.operands[1].text[1:-1] if value.operands[1].kind == "string" else None


def _assigned(formula: FormulaNode, item: str) -> str | None:
    """The name in `set("name", item)`."""
    if formula.kind != "call" or formula.text != "set" or len(formula.operands) != 2:
        return None
    name, value = formula.operands
    return name.text[1:-1] if name.kind == "string" and value[:2] == ("name", item) else None


class _FlowParser:
    def __init__(self, script: Scalar, template: Template) -> None:
        self.script = script
        self.template = template
        self.parser = FormulaParser(_DIALECT, script)

    def parse(self) -> tuple[dict[str, Term], Flow]:
        presets = {}
        while self.parser.token.text == "set":
            call = self._expression()
            if call.kind != "call" or [operand.kind for operand in call.operands] != ["string", "string"]:
                raise self._scripted(call.start, call.end)
            name, value = (operand.text[1:-1] for operand in call.operands)
            presets[name] = text(to_bytes(value), self.script.locate(call.start, call.end))
            self.parser.accept(";")
        return presets, self._statements("")

    def _expression(self) -> FormulaNode:
        first = self.parser.token
        try:
            return self.parser.expression()
        except RefusalError:
            raise self._scripted(first.start, first.end) from None

    def _statements(self, closer: str) -> Flow:
        statements = []
        while self.parser.token.text != closer:
            if self.parser.token.kind == "end":
                raise self._scripted(0, len(self.script.text))
            if not self.parser.accept(";"):
                statements.append(self._statement())
        self.parser.advance()
        statements = [each for each in statements if each.kind != "run" or each.blocks] or statements[:1]
        if len(statements) == 1:
            return statements[0]
        if all(statement.kind == "run" and not statement.walk for statement in statements):
            return Flow(
                "run", self.script.span, blocks=tuple(block for each in statements for block in each.blocks)
            )
        return Flow("then", self.script.span, tuple(statements))

    def _statement(self) -> Flow:
        if self.parser.accept("{"):
            return self._statements("}")
        if self.parser.token.text == "for":
            return self._loop()
        conditional = self.parser.accept("if")
        formula = self._expression()
        if not conditional and self._changes_nothing(formula):
            return Flow("run", self.script.locate(formula.start, formula.end))
        if not conditional and (formula.is_chain("&") or formula.is_chain("|")):
            return self._all_in_turn(formula)
        flow = self._convert(formula)
        return Flow("and", flow.span, (flow, self._statement())) if conditional else flow

    def _changes_nothing(self, formula: FormulaNode) -> bool:
        """`log(…)` only prints, and `set("id", template.id)` gives a value the name that it has."""
        if formula.kind != "call":
            return False
        if formula.text == "log":
            return not any(
                part.kind in ("call", "method") for each in formula.operands for part in parts_of(each)
            )
        if formula.text != "set" or len(formula.operands) != 2 or formula.operands[0].kind != "string":
            return False
        name, value = formula.operands
        # An imported value is the first that is found in any case.
        if value.kind == "index" and value.operands[1].text == "0":
            return _iterated(value.operands[0]) == name.text[1:-1]
        return _extracted_name(value) == name.text[1:-1]

    def _all_in_turn(self, chain: FormulaNode) -> Flow:
        """`http(1) & http(2)` runs both blocks, whatever the first finds."""
        runs = [self._convert(operand) for operand in chain.operands]
        if any(run.kind != "run" for run in runs):
            raise self._scripted(chain.start, chain.end)
        blocks = tuple(block for run in runs for block in run.blocks)
        return Flow("run", self.script.locate(chain.start, chain.end), blocks=blocks)

    def _loop(self) -> Flow:
        """`for (let id of iterate(template.ids)) { set("id", id); http(2) }`"""
        parser = self.parser
        keyword = parser.advance()
        scripted = self._scripted(keyword.start, keyword.end)
        is_opened = parser.accept("(")
        if parser.token.text in ("let", "const", "var"):
            parser.advance()
        item = parser.advance().text
        if not (is_opened and parser.accept("of")):
            raise scripted
        extractor = _iterated(self._expression())
        if extractor is None or not (parser.accept(")") and parser.accept("{")):
            raise scripted
        variable = _assigned(self._expression(), item)
        body = self._statements("}")
        if variable is None or body.kind != "run" or len(body.blocks) != 1 or body.walk:
            raise scripted
        self.template.walked_names.add(extractor)
        return body._replace(walk=Walk(extractor, variable, scripted.span))

    def _convert(self, formula: FormulaNode) -> Flow:
        span = self.script.locate(formula.start, formula.end)
        if formula.kind in ("chain", "unary") and formula.text in _OPERATORS:
            operands = tuple(map(self._convert, formula.operands))
            return Flow(_OPERATORS[formula.text], span, operands)
        if formula.kind != "call" or formula.text not in ("http", "tcp", "ssl"):
            raise self._scripted(formula.start, formula.end)
        own = [block for block in self.template.blocks if block.protocol == formula.text]
        if not own:
            # The function is then undefined, and the script ends with an error.
            raise self._scripted(formula.start, formula.end)
        chosen = [self._block(own, operand) for operand in formula.operands] or [*own]
        # A call gives up at a block that is not there.
        return Flow("run", span, blocks=tuple(filter(None, takewhile(bool, chosen))))

    def _block(self, blocks: list[RequestBlock], argument: FormulaNode) -> RequestBlock | None:
        if argument.kind not in ("number", "string"):
            raise self._scripted(argument.start, argument.end)
        wanted = argument.text.strip("\"'")
        for block in blocks:
            if wanted == str(block.position) or (wanted == block.id and wanted != block.protocol):
                return block
        span = self.script.locate(argument.start, argument.end)
        message = f"the flow runs a block {quoted(wanted)} that is not there"
        self.template.dead_end(span, message, "blocks count from 1")
        return None

    def _scripted(self, start: int, end: int) -> RefusalError:
        return unsupported_flow(
            self.script.locate(start, end), "the flow is a script, not a condition over blocks"
        )
