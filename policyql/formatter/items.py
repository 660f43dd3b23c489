"""Layout of rules and of the items in their blocks."""

import sys
from typing import TypeAlias, assert_never

from policyql.formatter.expressions import ExpressionWriter, NeedsLinesError
from policyql.formatter.page import WIDTH, Page
from policyql.formatter.precedence import Piece
from policyql.syntax import nodes

_Block: TypeAlias = nodes.Rule | nodes.Tests | nodes.DefineBlock | nodes.BlockItem
_Define: TypeAlias = nodes.DefineFunction | nodes.DefineBlock
_Item: TypeAlias = nodes.Item | nodes.Rule | nodes.Tests | nodes.Definition


def write_file(writer: ExpressionWriter, tree: nodes.File) -> str:
    """The text of all rules, and of the comments that the writer's page holds."""
    page = writer.page
    items = tree.items
    for previous, item in zip([None, *items], items, strict=False):
        is_in_a_run = type(item) is type(previous) and not isinstance(item, _Block)
        _write_item(writer, item, 0, set_apart=previous is not None and not is_in_a_run)
    page.end_line(sys.maxsize)
    if items and page.has_comment_before(sys.maxsize):
        page.blank_line()
    page.comment_lines(sys.maxsize, 0)
    return page.text()


def _write_item(writer: ExpressionWriter, item: _Item, depth: int, set_apart: bool) -> None:
    page = writer.page
    head = _head(item)
    page.end_line(item.span.start)
    if set_apart:
        page.blank_line()
    if isinstance(item, _Define) and _has_long_parameters(item, page):
        page.comment_lines(item.span.start, depth)
        page.new_line(depth)
        _write_parameter_rows(item, page, depth)
        head = _after_parameters(item)
    else:
        # A comment between a keyword and its expression moves above the item.
        first = next((piece for piece in head if not isinstance(piece, str)), item)
        page.comment_lines(first.span.start, depth)
        page.new_line(depth)
    if not isinstance(item, _Block):
        writer.write(head, depth)
    elif (line := _short_form(writer, item)) and (page.fits(len(line)) or not item.items):
        page.write(line)
    else:
        writer.write([*head, " {"], depth + 1 if _has_chain(head) else depth)
        _write_block(writer, item, depth)


def _write_block(writer: ExpressionWriter, block: _Block, depth: int) -> None:
    has_sections = isinstance(block, nodes.Rule | nodes.Tests)
    for index, item in enumerate(block.items):
        set_apart = has_sections and index > 0 and _section(item) != _section(block.items[index - 1])
        _write_item(writer, item, depth + 1, set_apart)
    writer.page.close("}", block.span.end, depth)


def _has_long_parameters(definition: _Define, page: Page) -> bool:
    """Whether they take a line each: to make room for a comment, or for the `=` or `{` that follows."""
    if not definition.parameters:
        return False
    is_commented = page.has_comment_between(definition.name.span.end, _parameters_end(definition, page))
    return is_commented or len(f"{_signature(definition)} =") > WIDTH


def _write_parameter_rows(definition: _Define, page: Page, depth: int) -> None:
    page.write(f"define {definition.name.text}(")
    for parameter in definition.parameters:
        page.break_before(parameter.span.start, depth + 1)
        page.write(f"{_parameter(parameter)},")
    page.close(")", _parameters_end(definition, page), depth)


def _parameters_end(definition: _Define, page: Page) -> int:
    last = definition.parameters[-1]
    return page.next_code((last.type or last.name).span.end)


def _has_chain(head: list[Piece]) -> bool:
    """A chain in a block's first line is indented further, to stand clear of the block's items."""
    return any(isinstance(piece, nodes.Logic) for piece in head)


def _short_form(writer: ExpressionWriter, block: _Block) -> str | None:
    """A reply with at most one item, or a test with only such a reply, as one line."""
    if writer.page.has_comment_before(block.span.end):
        return None
    parts = _short_pieces(block)
    try:
        return writer.one_line(parts) if parts else None
    except NeedsLinesError:
        return None


def _short_pieces(block: _Block) -> list[Piece] | None:
    match block:
        case nodes.Reply(items=()) | nodes.Test(items=()):
            return [*_head(block), " {}"]
        case nodes.Reply(items=(only,)) if not isinstance(only, _Block):
            return [*_head(block), " { ", *_head(only), " }"]
        case nodes.Test(items=(nodes.Reply() as reply,)) if inside := _short_pieces(reply):
            return [*_head(block), " { ", *inside, " }"]
    return None


def _section(item: nodes.Item) -> str:
    """A blank line stands between neighbours of different sections."""
    match item:
        case nodes.Let() | nodes.Input():
            return "values"
        case nodes.Step() | nodes.Steps() | nodes.RunBlock():
            return "steps"
        case nodes.Reported() | nodes.Field(name=nodes.Name(text="condition")):
            return "verdict"
        case nodes.Test():
            return "tests"
    return "fields"


def _head(item: _Item) -> list[Piece]:
    """The whole of a simple item, or what stands before a block's brace."""
    match item:
        case nodes.Field(name, value):
            return [f"{name.text}: ", value]
        case nodes.Match(condition):
            return ["match ", condition]
        case nodes.Request(method, path):
            return [f"{method.text} ", path]
        case nodes.Header(header, value):
            return ["header ", header, ": ", value]
        case nodes.Capture(name, value, optional):
            return [f"capture {name.text}{'?' if optional else ''} = ", value]
        case nodes.Let(name, value):
            return [f"let {name.text} = ", value]
        case nodes.Input(name, default):
            return [f"input {name.text}"] if default is None else [f"input {name.text} = ", default]
        case nodes.Reported(names):
            return ["report ", *[piece for name in names for piece in (", ", _reported(name))][1:]]
        case nodes.Expect(condition):
            return ["expect ", condition]
        case nodes.Read(name):
            return [f"read {name.text}"]
        case nodes.RunBlock(call):
            return ["run ", call]
    return _opening(item)


def _opening(item: _Block | nodes.Use | nodes.DefineFunction) -> list[Piece]:
    """As `_head`, for blocks and definitions."""
    match item:
        case nodes.Step(kind, name, loop):
            return [f"{kind} {name.text}", *_loop(loop)]
        case nodes.Steps(name, loop):
            return [f"steps {name.text}", *_loop(loop)]
        case nodes.Finding(label):
            return ["finding ", label]
        case nodes.Use(path, name):
            return ["use ", path, f" as {name.text}"]
        case nodes.DefineFunction() | nodes.DefineBlock():
            return [_signature(item), *_after_parameters(item)]
        case nodes.Reply(kind, request, when):
            fit: list[Piece] = (
                ["on ", *_head(request)] if request else [kind if kind == "otherwise" else f"on {kind}"]
            )
            return fit if when is None else [*fit, " when ", when]
        case nodes.Test(label, fires):
            return ["test ", label, " fires" if fires else " silent"]
        case nodes.Rule(name):
            return [f"rule {name.text}"]
        case nodes.Tests(path):
            return ["tests ", path]
        case _:
            assert_never(item)


def _loop(loop: nodes.Loop | None) -> list[Piece]:
    if loop is None:
        return []
    pieces: list[Piece] = [f" for {'each ' if loop.each else ''}{_listed(loop.names)} in ", loop.values]
    for further in loop.further:
        pieces += [f", {_listed(further.names)} in ", further.values]
    return pieces


def _signature(definition: _Define) -> str:
    return f"define {definition.name.text}({', '.join(map(_parameter, definition.parameters))})"


def _parameter(parameter: nodes.DeclaredParameter) -> str:
    return f"{parameter.name.text}: {parameter.type.text}" if parameter.type else parameter.name.text


def _after_parameters(definition: _Define) -> list[Piece]:
    return [" = ", definition.value] if isinstance(definition, nodes.DefineFunction) else []


def _listed(names: tuple[nodes.Name, ...]) -> str:
    return ", ".join([name.text for name in names])


def _reported(name: nodes.Name | nodes.Call) -> Piece:
    """Plain text, which is never broken, unless it has a key: a string may need lines of its own."""
    has_key = isinstance(name, nodes.Call) and len(name.arguments) > 1
    return name if has_key else ExpressionWriter(Page()).one_line([name])
