"""`policyql new`."""

from pathlib import Path

import click

from policyql.cli.console import say
from policyql.cli.settings import project_settings
from policyql.formatter import string_literal
from policyql.semantics.rules import id_fault
from policyql.writing import write_atomically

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
def command(rule_id: str, folder: Path) -> None:
    """Write ID.pql, a starter rule that passes its tests."""
    rule_id = rule_id.removesuffix(".pql")
    if fault := id_fault(rule_id):
        raise click.UsageError(f"'{rule_id}' is not an id: {fault}.")
    path = folder / f"{rule_id}.pql"
    if path.exists() or path.is_symlink():
        raise click.UsageError(f"{path} exists already.")
    author = project_settings().author
    head = _HEAD.format(id=rule_id, author=f"  author: {string_literal(author.encode())}\n" if author else "")
    write_atomically(path, (head + _BODY).encode())
    say(f"wrote {path}; next, run `policyql test {path}`")
