"""Real nginx and Redis, each exposed and secured, and the drafts that a scripted model offers for them."""

import json
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.engines.programs import nginx, redis
from tests.llm.scripted import completion, response
from tests.support import run_cli

_CALL_NUMBERS = count()


def draft(step, fields="severity: medium"):
    return f'rule open-door {{\n  name: "A door is open"\n  {fields}\n\n  {step}\n}}\n'


class Pair(NamedTuple):
    exposed: str
    secured: str
    probe: str
    # What the probe shows of each server.
    seen: tuple[str, str]
    product_only: str
    wrong_marker: str
    harmful: str
    right: str

    @property
    def flags(self):
        return "--exposed", self.exposed, "--secured", self.secured

    @property
    def drafts(self):
        return self.product_only, self.wrong_marker, self.harmful, self.right

    def check(self, answers, saved):
        """`answers` are those to the probe and to the three bad drafts."""
        probed, product_only, wrong_marker, harmful = answers
        assert all(text in probed for text in (*self.seen, "differs from exposed server 1"))
        assert "The rule fired on secured server 1, where it must be silent" in product_only
        assert "The rule was silent on exposed server 1, where it must fire" in wrong_marker
        assert self.seen[0] in wrong_marker
        assert "can change the target, and the operator allows no rule that changes" in harmful
        assert f'"exposed {self.exposed}' in saved
        Path("saved.pql").write_text(saved)
        tested = run_cli("test", "saved.pql")
        assert tested.exit_code == 0, tested.stdout + tested.stderr
        assert "tests: 2 passed" in tested.stdout + tested.stderr


@contextmanager
def real_pairs(folder):
    status = "location = /ops/status {{ {} }} location / {{ return 404; }}"
    with ExitStack() as stack:
        open_site = stack.enter_context(nginx(folder, status.format("stub_status;")))
        closed_site = stack.enter_context(nginx(folder, status.format("deny all;")))
        open_store = stack.enter_context(redis())
        closed_store = stack.enter_context(redis("--requirepass", "not-for-models"))
        ping = 'tcp ask {{ port: 6379 send: "{}\\r\\nQUIT\\r\\n" match body {} }}'
        yield {
            "nginx": Pair(
                f"{open_site}/ops",
                f"{closed_site}/ops",
                'http probe {\n  GET "/status"\n}',
                ("| server accepts handled requests", "secured server 1 answered 403"),
                draft('http home { GET "/status" match header("Server") startswith "nginx" }'),
                draft('http page { GET "/status" match body contains "Total Accesses:" }'),
                draft('http page { DELETE "/status" match body contains "server accepts handled" }'),
                draft('http page { GET "/status" match body contains "server accepts handled requests" }'),
            ),
            "redis": Pair(
                open_store,
                closed_store,
                'tcp probe { send: "PING\\r\\nQUIT\\r\\n" }',
                ("| +PONG", "| -NOAUTH"),
                draft(ping.format("PING", "matches `^(\\+PONG|-NOAUTH Authentication)`")),
                draft(ping.format("PING", 'contains "redis_version:"')),
                draft(ping.format("FLUSHALL", 'startswith "+OK"')),
                draft(ping.format("INFO server", 'contains "redis_version:"')),
            ),
        }


def calling(protocol, *calls):
    """A reply with these calls, each a tool's name and its text."""
    if protocol == "responses":
        kind = {"type": "custom_tool_call"}
        return response(
            *({**kind, "call_id": call_id(), "name": name, "input": text} for name, text in calls)
        )
    if protocol in ("chat", "function"):
        made = [{"id": call_id(), **_chat_call(protocol, name, text)} for name, text in calls]
        return completion(finish_reason="tool_calls", tool_calls=made)
    return completion(
        "\n".join(f"<{name}>\n{text}</{name}>" if protocol == "xml" else text for name, text in calls)
    )


def call_id():
    return f"call_{next(_CALL_NUMBERS)}"


def _chat_call(protocol, name, text):
    if protocol == "chat":
        return {"type": "custom", "custom": {"name": name, "input": text}}
    arguments = json.dumps({"rule" if name == "submit_rule" else "request": text})
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def script_for(protocol, pair):
    rules = (calling(protocol, ("submit_rule", text)) for text in pair.drafts)
    return [calling(protocol, ("send_request", pair.probe)), *rules]


def results_in(request):
    """What a request tells the model of its earlier calls."""
    turns = request.get("input") or request["messages"][1:]
    told = (turn for turn in turns[1:] if "output" in turn or turn.get("role") in ("tool", "user"))
    return [turn.get("output") or turn["content"] for turn in told]
