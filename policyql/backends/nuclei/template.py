"""Assembles a template: a block for each step, and a flow if the blocks alone cannot do it."""

from collections import ChainMap, Counter

from policyql import ir
from policyql.backends.nuclei import dsl, http, script, shapes, tcp
from policyql.backends.nuclei.calls import PROTOCOL
from policyql.backends.nuclei.info import lower_info
from policyql.backends.nuclei.judging import Judgement, judge
from policyql.backends.nuclei.leaves import Leaf, leaves_of, usage_of
from policyql.backends.nuclei.lets import CALLBACK, Prepared
from policyql.backends.nuclei.literals import as_text, choice, string
from policyql.backends.nuclei.loops import Table, lower_loop
from policyql.backends.nuclei.scope import (
    Binding,
    Extractors,
    Place,
    Scope,
    from_text,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.verdicts import awaits_callback
from policyql.backends.target import Document
from policyql.ir.rewrite import substitute
from policyql.ir.walk import (
    clause_expressions,
    constant_text,
    request_expressions,
    step_expressions,
    subexpressions,
    variables_in,
)

# A block's id prefixes its response variables, and these would let a header pose as `status_code` and others.
_UNSAFE_IDS = ("status", "all", "interactsh")
# Beyond this many bytes of repeated path, a loop in the flow is smaller than a list of paths.
_REPEATED_PATH_BYTES = 64


def lower_template(prepared: Prepared) -> tuple[Document, dict[str, dict[str, Binding]]]:
    """Also gives the names that each step's request sees."""
    builder = _Builder(prepared)
    return builder.document(), builder.seen_by


class _Builder:
    def __init__(self, prepared: Prepared) -> None:
        self.seen_by: dict[str, dict[str, Binding]] = {}
        self._prepared = prepared
        self._rule = prepared.rule
        self._usage = usage_of(self._rule)
        self._script = script.Script()
        self._blocks: dict[str, list[Document]] = {"http": [], "tcp": [], "javascript": []}
        self._bindings: dict[str, Binding] = {}
        self._evidence: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def document(self) -> Document:
        rule = self._rule
        self._open()
        calls = {leaf.run.step.name: self._leaf(leaf) for leaf in leaves_of(rule.condition)}
        document: Document = {"id": rule.id, "info": lower_info(rule)}
        flow = self._script
        if len(calls) > 1 or flow.functions or flow.setup or flow.requirements or _expects_error_header(rule):
            document["flow"] = flow.text(_condition(rule.condition, calls))
        else:
            _stand_alone(self._blocks["http"] or self._blocks["tcp"], rule.steps[0])
        return document | {protocol: blocks for protocol, blocks in self._blocks.items() if blocks}

    def _open(self) -> None:
        """Inputs, random values, the callback host and lets, each settled once for a target."""
        flow = self._script
        for given in self._rule.inputs:
            self._input(given)
        prelude = self._scope(Place.BARE)
        for name, call in self._prepared.draws.items():
            variable, shape = variable_name(name), prelude.shape(call)
            value = flow.draw(call)
            flow.setup.append(script.assign(variable, value if shape.is_inert else f"[{value}]"))
            self._bindings[name] = Binding(variable if shape.is_inert else unboxed(variable), shape)
        if awaits_callback(*clause_expressions(self._rule.steps[-1])):
            # Otherwise a response header named Interactsh-Protocol would count as a callback.
            flow.setup.append(script.assign(PROTOCOL, '""'))
        if self._prepared.shares_callback:
            self._blocks["javascript"].append(
                {"id": "callback-host", "code": "host", "args": {"host": "{{interactsh-url}}"}}
            )
            host = script.stored("callback-host_response")
            flow.setup += ['javascript("callback-host");', script.assign(CALLBACK, host)]
            flow.requirements.append(host)
            self._bindings[CALLBACK] = Binding(CALLBACK, shapes.CALLBACK_HOST)
        for let in self._rule.lets:
            code = prelude.extractors.store(
                dsl.lower(let.value, prelude), let.value.type, variable_name(let.name)
            )
            self._bindings[let.name] = Binding(code, prelude.shape(let.value))
        flow.setup += self._prelude("rule-lets", prelude.extractors, 0)

    def _input(self, given: ir.Input) -> None:
        flow, variable = self._script, variable_name(given.name)
        is_given, value = flow.helper("given", script.literal(given.name)), script.stored(given.name)
        code = unboxed(variable)
        if given.default is None:
            flow.requirements.append(is_given)
        elif as_text(given.default) is None:
            flow.setup.append(script.assign(variable + "IsGiven", is_given))
            code = choice(variable + "IsGiven", code, string(given.default))
        else:
            value = f"{is_given} ? {value} : {script.literal(given.default)}"
        flow.setup.append(script.assign(variable, f"[{value}]"))
        self._bindings[given.name] = Binding(code, shapes.ANYTHING)

    def _scope(self, place: Place, loop: dict[str, Binding] | None = None) -> Scope:
        return Scope(place, ChainMap(loop or {}, self._bindings), Extractors(self._counts))

    def _prelude(self, name: str, extractors: Extractors, wait: int) -> list[str]:
        """A javascript block sends nothing, but its operators can compute values and sleep."""
        seconds, rest = divmod(wait, 1000)
        lines = [self._script.helper("pause", str(rest)) + ";"] if rest else []
        block: Document = {"id": name, "code": "true"}
        if seconds:
            block["matchers"] = [{"type": "dsl", "dsl": [f"wait_for({seconds})"], "internal": True}]
        if extractors.documents:
            block["extractors"] = extractors.documents
        if seconds or extractors.documents:
            self._blocks["javascript"].append(block)
            lines.append(f"javascript({script.literal(name)});")
        return lines

    def _leaf(self, leaf: Leaf) -> str:
        """Adds the step's blocks and returns the JavaScript that runs it."""
        step, request = leaf.run.step, leaf.run.step.request
        protocol = "tcp" if isinstance(request, ir.TcpRequest) else "http"
        name = step.name + "-step" * (step.name in _UNSAFE_IDS)
        prelude = self._scope(Place.BARE)
        table = lower_loop(step.loop, self._usage.captured, prelude) if step.loop else None
        loop = table.bindings if table else {}
        used = {variable.name for variable in variables_in(*step_expressions(step))}
        self.seen_by[step.name] = {key: self._bindings[key] for key in used if key in self._bindings}
        # Under `not`, only the last attempt can settle the rule.
        splits = bool(table and leaf.run.negated and leaf.decides)
        judgement = self._judge(leaf._replace(decides=leaf.decides and not splits), loop)
        paths = None if judgement.cleared else _listed_paths(leaf.run)
        if paths:
            table, prelude = None, self._scope(Place.BARE)
        scope = Scope(Place.REQUEST, ChainMap(loop, self._bindings), prelude.extractors)
        if isinstance(request, ir.TcpRequest):
            sending = tcp.lower_request(request, scope)
        else:
            sending = http.lower_request(request, paths or [request.path], scope)
            if len(paths or ()) > 1 or http.follows_redirects(request):
                sending["stop-at-first-match"] = True
        before = self._prelude(f"{name}-before", prelude.extractors, request.wait)
        if isinstance(request, ir.TcpRequest) and self._blocks["javascript"]:
            sending["host"] = tcp.address_after_script(request)
        self._blocks[protocol].append({"id": name} | sending | judgement.operators)
        which, cleared = script.literal(name), judgement.cleared
        if table and splits:
            last = self._judge(leaf, loop)
            self._blocks[protocol].append({"id": f"{name}-last"} | sending | last.operators)
            which = f"index < {len(table.rows) - 1} ? {which} : {script.literal(name + '-last')}"
            cleared = list(dict.fromkeys(cleared + last.cleared))
        before = [script.assign(variable, '""') for variable in cleared] + before
        if self._prepared.shares_callback and awaits_callback(*clause_expressions(step)):
            before.append(script.assign("interactsh-url", script.stored(CALLBACK)))
            _await_named_host(judgement.operators)
        return self._run(leaf, table, before, f"{protocol}({which})", self._pass_on(leaf, judgement))

    def _judge(self, leaf: Leaf, loop: dict[str, Binding]) -> Judgement:
        request = leaf.run.step.request
        place = (
            Place.TCP
            if isinstance(request, ir.TcpRequest)
            else Place.BARE
            if request.verbatim
            else Place.RESPONSE
        )
        return judge(leaf, self._usage, self._scope(place, loop), self._evidence)

    def _pass_on(self, leaf: Leaf, judgement: Judgement) -> list[str]:
        """Binds the captures for later steps, and gives the statements to run once the step has matched."""
        if leaf.run.negated or leaf.decides:
            return []
        lines = []
        for name, (source, kind, shape) in judgement.captures.items():
            code = variable = variable_name(name)
            shared = self._usage.captured[name] > 1
            if source != variable:
                value = script.stored(source) + ' ?? ""'
                if kind is ir.Type.STRING and name in self._usage.sent and (shared or not shape.is_inert):
                    value, code = f"[{value}]", unboxed(variable)
                lines.append(script.assign(variable, value))
            if shared and name in self._bindings:
                shape = shapes.one_of([shape, self._bindings[name].shape])
            self._bindings[name] = Binding(from_text(code, kind), shape)
            self._evidence[name] = code
        return lines

    def _run(self, leaf: Leaf, table: Table | None, before: list[str], call: str, after: list[str]) -> str:
        if not (table or before or after):
            return call
        body = [
            *before,
            *([f"if (!{call}) return false;", *after, "return true;"] if after else [f"return {call};"]),
        ]
        if table:
            method = "every" if leaf.run.negated else "some"
            body = [
                "return [",
                *script.indented([row + "," for row in table.rows]),
                f"].{method}((row, index) => {{",
                *script.indented(table.assignments + body),
                "});",
            ]
        function = f"step_{leaf.run.step.name}"
        self._script.functions += [f"function {function}() {{", *script.indented(body), "}"]
        return f"{function}()"


def _condition(condition: ir.Condition, calls: dict[str, str], nested: bool = False) -> str:
    if isinstance(condition, ir.Run):
        return calls[condition.step.name]
    joiner = " && " if condition.operator == "and" else " || "
    text = joiner.join(_condition(operand, calls, True) for operand in condition.operands)
    return f"({text})" if nested else text


def _listed_paths(run: ir.Run) -> list[ir.Expression] | None:
    """The path of each attempt, if they differ in nothing else and nuclei can try them by itself."""
    request, loop = run.step.request, run.step.loop
    if not loop or run.negated or not isinstance(request, ir.HttpRequest):
        return None
    names = [variable.name for variable in loop.variables]
    elsewhere = variables_in(*request_expressions(request)[1:], *clause_expressions(run.step))
    if (
        request.wait
        or not http.fits_path_mode(request)
        or any(variable.name in names for variable in elsewhere)
    ):
        return None
    size = sum(len(constant_text(node) or b"12345678") for node in subexpressions(request.path))
    if size > _REPEATED_PATH_BYTES and len(loop.rows) > _REPEATED_PATH_BYTES:
        return None
    return [substitute(request.path, dict(zip(names, row, strict=True))) for row in loop.rows]


def _await_named_host(operators: Document) -> None:
    """nuclei awaits the host in `interactsh-url` only if an operator's text holds `_` and a digit."""
    operators.setdefault("extractors", []).append({"type": "dsl", "dsl": ["await_0"]})


def _expects_error_header(rule: ir.Rule) -> bool:
    """Whether the rule looks for a header or cookie named `error`, which only a flow can report."""
    nodes = list(subexpressions(*clause_expressions(rule.steps[0])))
    return any(isinstance(node, ir.Call) and "header" in node.function for node in nodes) and any(
        b"error" in (constant_text(node) or b"").lower() for node in nodes
    )


def _stand_alone(blocks: list[Document], step: ir.Step) -> None:
    """nuclei merges the equal requests of unnamed blocks, and then ignores their other settings."""
    block = blocks[0]
    del block["id"]
    if "path" in block and {"stop-at-first-match", "skip-variables-check", "extractors"} & block.keys():
        blocks[0] = {"name": step.name} | block
