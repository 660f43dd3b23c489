"""`policyql new`."""

from pathlib import Path

import click

from policyql.cli.console import say
from policyql.cli.settings import project_settings
from policyql.diagnostics import either
from policyql.diagnostics.render import count
from policyql.formatter import string_literal
from policyql.semantics.rules import id_fault
from policyql.writing import write_atomically

_ENTRIES_LISTED = 20
_HEAD = """\
rule {id} {{
  name: "Acme server status page is public"
  severity: low
{author}  description: "The status page answers without a login and names the running version."
  remediation: "Require a login for the page, or turn it off."
  tags: ["exposure"]
"""
_BODY = """
  http page {
    GET "/acme-status"
    # Ask for something that only the affected product sends: a status code alone proves nothing.
    match status == 200 and body contains all ["Acme Server Status", "worker_pool_size"]
    capture release? = extract(body, `Acme/([0-9.]+)`)
  }

  report release

  test "public page" fires {
    on GET "/acme-status" { body: "<h1>Acme Server Status</h1> Acme/2.4.1 worker_pool_size=8" }
    expect release == "2.4.1"
  }
  test "login required" silent {
    on GET "/acme-status" { body: "<h1>Acme Server Status</h1> Please sign in." }
  }
}
"""


@click.command()
@click.argument("rule_id", metavar="ID")
@click.option(
    "--output", "-o", "folder", type=click.Path(file_okay=False, path_type=Path), default=".", metavar="DIR",
    help="The folder for ID.pql.",
)  # fmt: skip
@click.option(
    "--from", "source", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True),
    help="Start from the request in a curl command, a raw request or a HAR file.",
)  # fmt: skip
@click.option(
    "--entry", type=click.IntRange(1), metavar="N", help="Which request of FILE, if it has several."
)
def command(rule_id: str, folder: Path, source: str | None, entry: int | None) -> None:
    """Write ID.pql, a starter rule that passes its tests."""
    if entry and source is None:
        raise click.UsageError("--entry chooses a request of the file that --from names.")
    rule_id = rule_id.removesuffix(".pql")
    if fault := id_fault(rule_id):
        raise click.UsageError(f"'{rule_id}' is not an id: {fault}.")
    path = folder / f"{rule_id}.pql"
    if path.exists() or path.is_symlink():
        raise click.UsageError(f"{path} exists already.")
    author = project_settings().author
    text = _example(rule_id, author) if source is None else _from_traffic(rule_id, author, source, entry)
    write_atomically(path, text.encode())
    say(f"wrote {path}; next, {'edit its `match` and ' if source else ''}run `policyql test {path}`")


def _example(rule_id: str, author: str | None) -> str:
    line = f"  author: {string_literal(author.encode())}\n" if author else ""
    return _HEAD.format(id=rule_id, author=line) + _BODY


def _from_traffic(rule_id: str, author: str | None, source: str, entry: int | None) -> str:
    from policyql.cli.traffic_file import load_traffic
    from policyql.traffic.replay import described
    from policyql.traffic.saved import TrafficError
    from policyql.traffic.starter import starter_rule, telling_entries

    traffic = load_traffic(source)
    if entry and entry > len(traffic):
        raise click.UsageError(f"{source} has only {count(len(traffic), 'request')}.")
    position, *others = [entry - 1] if entry else telling_entries(traffic) or [0]
    try:
        starter = starter_rule(rule_id, traffic[position], author)
    except TrafficError as error:
        raise click.UsageError(f"{source}: {error}") from None
    if others:
        say(f"took request {position + 1}; `--entry N` takes another:")
        for each in [position, *others][:_ENTRIES_LISTED]:
            say(f"{each + 1:>5}  {described(traffic[each].request)}")
    if starter.inputs:
        say(f"secrets are left out, and have become inputs: {either(starter.inputs, 'and')}")
    return starter.text
