"""`python -m lab`. Installs with the network, and then runs itself again without one."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from lab import figures, isolation, recording
from lab.address import HOST, HOST_NAME
from lab.declaration import Product, all_products
from lab.errors import LabError
from lab.library import PATHS, ROOT, analysis_of, rule_named
from lab.proofs import recordings_of
from lab.scanning import nuclei_program
from lab.trial import Trial, running, try_product
from policyql.engines.nuclei.process import NucleiError


class Options(NamedTuple):
    check: bool
    quick: bool
    verbose: bool
    shell: str | None
    is_isolated: bool


@click.command()
@click.argument("names", metavar="[PRODUCT]...", nargs=-1)
@click.option("--check", is_flag=True, help="Change no file, and fail if a recording is out of date.")
@click.option("--quick", is_flag=True, help="Run only the product's own rules.")
@click.option("--verbose", is_flag=True, help="Show the trace of each of the product's rules.")
@click.option(
    "--shell", metavar="COMMAND", help="Scan nothing. Run this for each instance, with $PORT and $URL."
)
@click.option("--install", "only_install", is_flag=True, help="Only install.")
@click.option("--figures", "only_figures", is_flag=True, help="Only print the library's figures.")
@click.option("--tables", "only_tables", is_flag=True, help="Only rewrite the tables in docs/proved.md.")
@click.option("--isolated", is_flag=True, hidden=True)
def main(
    names: tuple[str, ...],
    check: bool,
    quick: bool,
    verbose: bool,
    shell: str | None,
    only_install: bool,
    only_figures: bool,
    only_tables: bool,
    isolated: bool,
) -> None:
    """Prove the rule library on real software. PRODUCT is a name or a file of lab/products; default: all."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        if only_figures:
            click.echo(figures.figures())
        elif only_tables:
            page = figures.with_tables(figures.MANUAL.read_text(encoding="utf-8"))
            figures.MANUAL.write_text(page, encoding="utf-8")
        elif only_install:
            sys.exit(0 if _install(_chosen(names)) else 1)
        else:
            products = _chosen(names)
            if isolated:
                isolation.prepare_namespace()
            else:
                _install(products)
                _restart_in_isolation()
            sys.exit(0 if _run(products, Options(check, quick, verbose, shell, isolated)) else 1)
    except LabError as error:
        raise click.ClickException(str(error)) from None


def _chosen(names: Sequence[str]) -> list[Product]:
    known = {product: {product.name.lower(), module} for product, module in all_products().items()}
    wanted = {name.lower() for name in names}
    if unknown := wanted.difference(*known.values()):
        raise click.UsageError(f"no product or file in lab/products is called {', '.join(sorted(unknown))}")
    return [product for product, spellings in known.items() if spellings & wanted or not wanted]


def _install(products: Sequence[Product]) -> bool:
    sources = {source.root: source for product in products for source in product.sources}.values()
    for source in sources:
        if not source.is_installed:
            click.echo(f"installing {source.name} {source.version} from {source.kind}")
            try:
                source.install()
            except LabError as error:
                click.echo(f"  {error}")
    return all(source.is_installed for source in sources)


def _restart_in_isolation() -> None:
    """Returns only if the machine does not allow it."""
    if command := isolation.isolating_command():
        command += [sys.executable, "-m", "lab", "--isolated", *sys.argv[1:]]
        # `unshare` passes on no signal. So this process stays, to kill it and to remove what is left then.
        with tempfile.TemporaryDirectory(prefix="lab-", ignore_cleanup_errors=True) as folder:
            Path(folder).chmod(0o755)
            done = subprocess.run(command, cwd=ROOT, env={**os.environ, "TMPDIR": folder}, check=False)
        sys.exit(done.returncode)
    click.echo("warning: `unshare` is not allowed here, so products are not cut off from the network")


def _run(products: Sequence[Product], options: Options) -> bool:
    nuclei_program()
    for rule in [] if options.quick or options.shell else PATHS:
        analysis_of(rule)
    isolation.adopt_orphans()
    failed = [product.name for product in products if not _passes(product, options)]
    click.echo(f"{len(products) - len(failed)} of {len(products)} products passed")
    if failed:
        click.echo(f"failed: {', '.join(failed)}")
    return not failed


def _passes(product: Product, options: Options) -> bool:
    started = time.monotonic()
    try:
        if missing := [source.name for source in product.sources if not source.is_installed]:
            raise LabError(f"not installed: {', '.join(missing)}")
        problems = _explore(product, options.shell) if options.shell else _prove(product, options)
    except (LabError, NucleiError) as error:
        problems = [str(error)]
    except Exception:
        # A mistake in one declaration must not end the run.
        problems = [traceback.format_exc()]
    finally:
        isolation.stop_children()
    click.echo(f"{'FAIL' if problems else 'ok  '} {product.name} ({time.monotonic() - started:.0f} s)")
    for problem in problems:
        click.echo(f"  {problem}")
    return not problems


def _explore(product: Product, command: str) -> list[str]:
    with running(product) as instances:
        for instance, sandbox, address in instances:
            click.echo(f"== {product.name}, {instance.state}")
            url = address.url.replace(HOST_NAME, HOST)
            variables = {**os.environ, "PORT": str(address.port), "URL": url, "ROOT": str(sandbox.root)}
            subprocess.run(command, shell=True, cwd=sandbox.folder, env=variables, check=False)
    return []


def _prove(product: Product, options: Options) -> list[str]:
    """Gives the problems. A rule's file changes only if the rule was right on every instance."""
    own = sorted({rule for each in product.instances for rule in product.verdicts(each)})
    if not options.quick:
        figures.forget_sweep(product)
    trial = try_product(product, own if options.quick else list(PATHS), options.is_isolated)
    faults = [fault for each in trial.faults.values() for fault in each]
    if not options.quick:
        figures.remember_sweep(product, sum(fault.kind == "wrong finding" for fault in faults))
    if options.verbose:
        for (state, rule), trace in trial.traces.items():
            click.echo("\n  ".join([f"{rule} on {product.name}, {state}:", *trace]))
    problems = _fault_lines(trial)
    # A rule that the declaration no longer names loses its recordings.
    recorded = [] if options.quick else [rule for rule in PATHS if _is_recorded_on(product, rule)]
    for rule in sorted({*own, *recorded} - {fault.rule for fault in faults}):
        is_changed = recording.save(rule, product.name, trial.recordings[rule], dry_run=options.check)
        problems += [f"the recordings of {rule} are out of date"] if is_changed and options.check else []
    return problems


def _is_recorded_on(product: Product, rule: str) -> bool:
    return any(each.product == product.name for each in recordings_of(rule_named(rule)))


def _fault_lines(trial: Trial) -> list[str]:
    return [
        "\n    ".join([f"{state}: {kind}: {rule}: {detail}", *trial.traces[state, rule]])
        for state, faults in trial.faults.items()
        for kind, rule, detail in faults
    ]


if __name__ == "__main__":
    main(prog_name="python -m lab")
