"""Describes what the installed PolicyQL offers to programs, as JSON data.

release/*.json is what this file wrote when run by the release's own Python:

    python surface.py FOLDER_OF_RELEASE_RULES

It uses only what the release had. Never regenerate the data to make a test pass.
"""

import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path

import click
from click.testing import CliRunner

from policyql.cli.main import main

RELEASE = Path(__file__).parent / "release"
MODULES = [
    "policyql",
    *(f"policyql.{name}" for name in ("llm", "backends", "diagnostics", "ir", "functions")),
    *(f"policyql.ir.{name}" for name in ("walk", "rewrite", "build")),
    *(
        f"policyql.functions.{name}"
        for name in (
            "codecs",
            "json_field",
            "numbers",
            "operators",
            "paths",
            "patterns",
            "table",
            "text",
            "types",
        )
    ),
]
NEW_WORDS = (
    "use as define run steps each finding read tls cipher cert_names count lines any all "
    "callback_request bare null form policy"
)
# WORD stands for a name. What follows it is a field, an item or a closing brace.
POSITIONS = {
    "let": 'let WORD = "a" let b = WORD http s { POST "/" body: WORD match body == b }',
    "input": 'input WORD http s { GET "/\\(WORD)" }',
    "input with default": 'input WORD = "a" tcp s { send: WORD tls: false match body == WORD }',
    "capture": (
        'http s { GET "/" capture WORD = body match (WORD) == "a" and WORD in ["a"] } report WORD tags: ["a"]'
    ),
    "after a comma": 'http s { GET "/" capture a = body capture WORD? = body } report a, WORD condition: s',
    "before an item": 'http s { GET "/" capture WORD = body } report WORD http t { GET WORD }',
    "loop variable": 'http s for WORD in ["/a", "/b"] { GET WORD header "A": WORD match not WORD == "/a" }',
    "second loop variable": 'http s for a, WORD in [["/a", "b"]] { GET a match body contains WORD }',
    "step": 'http WORD { GET "/" } http s { GET "/s" } condition: s and not WORD tags: ["a"]',
    "looping step": 'http WORD for p in ["/"] { GET p } condition: WORD',
}
SAMPLE = (
    'rule a { name: "A" severity: low let b = 1 http s { GET "/" capture v = body } report v '
    'test "t" fires { otherwise { body: "a" } } }'
)
TEMPLATE = """id: a
info: {name: A, author: b, severity: low}
http:
- path: ["{{BaseURL}}/a"]
  matchers: [{type: word, words: [a]}]
"""


def parameters_of(thing):
    """[name, kind, whether it is required] for each parameter; None for what has no signature."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is each.empty] for each in parameters]


def members_of(thing):
    return [name for name in dir(thing) if not name.startswith("_")] if inspect.isclass(thing) else []


def names_of(module):
    """`__all__`, or else the public names that the module itself defines."""
    defined = re.findall(r"(?m)^(?:def |class )?([A-Za-z]\w*)(?:\(|:| =)", inspect.getsource(module))
    return getattr(module, "__all__", [name for name in defined if hasattr(module, name)])


def python_names():
    for module in map(import_module, MODULES):
        for name in names_of(module):
            thing = getattr(module, name)
            inherited = {*dir(tuple), *dir(Exception), *dir(str)}
            members = [member for member in members_of(thing) if member not in inherited]
            yield f"{module.__name__}:{name}", {"parameters": parameters_of(thing), "members": members}


def commands():
    """For each command, its flags, and `--flag=choice` for each choice."""
    context = click.Context(main)
    for name in main.list_commands(context):
        flags = []
        for option in main.get_command(context, name).params:
            if isinstance(option, click.Option):
                flags += [*option.opts, *option.secondary_opts]
                flags += [
                    f"{max(option.opts, key=len)}={each}" for each in getattr(option.type, "choices", ())
                ]
        yield name, flags


def fields_in(value, path=""):
    """The path of every field, such as `.diagnostics[].code`."""
    if isinstance(value, dict):
        return {
            field
            for key, each in value.items()
            for field in {f"{path}.{key}", *fields_in(each, f"{path}.{key}")}
        }
    return (
        {field for each in value for field in fields_in(each, f"{path}[]")}
        if isinstance(value, list)
        else set()
    )


def json_fields():
    """Needs an empty working folder. `try` runs against a server of our own."""
    from http.server import HTTPServer, SimpleHTTPRequestHandler
    from threading import Thread

    Path("a.pql").write_text(SAMPLE)
    Path("a.yaml").write_text(TEMPLATE)
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        lines = [
            ["check", "a.pql"],
            ["test", "a.pql"],
            ["try", "a.pql", url],
            ["import", "a.yaml", "-o", "out"],
        ]
        printed = {line[0]: CliRunner().invoke(main, [*line, "--format", "json"]).stdout for line in lines}
        server.shutdown()
    return {command: sorted(fields_in(json.loads(text))) for command, text in printed.items()}


def with_word(word, position):
    return f'rule {word} {{ name: "A" severity: low {POSITIONS[position].replace("WORD", word)} }}'


def errors_in(text):
    import policyql

    return sorted({found.code for found in policyql.check(text) if found.severity == "error"})


def freeze(rules):
    import policyql

    assert not any(errors_in(with_word("plain", position)) for position in POSITIONS)
    words = {
        word: [each for each in POSITIONS if not errors_in(with_word(word, each))]
        for word in NEW_WORDS.split()
    }
    targets = {}
    for path in sorted(rules.glob("*.pql")):
        refused = {
            name: any(found.severity == "error" for found in policyql.check(path.read_text(), name))
            for name in ("nuclei", "xray")
        }
        targets[path.name] = [name for name in refused if not refused[name]]
    data = {
        "names": dict(python_names()),
        "commands": dict(commands()),
        "fields": json_fields(),
        "words": words,
        "targets": targets,
    }
    for name, table in data.items():
        rows = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        (RELEASE / f"{name}.json").write_text(f"{{\n{rows}\n}}\n")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
