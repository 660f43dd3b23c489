"""The figures of the library: what its recordings prove, and what the last sweeps found."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from lab.declaration import Product, all_products
from lab.library import PATHS, ROOT, digest, rule_named
from lab.proofs import is_proved_on_two_releases, proved_on, recordings_of
from lab.sources import CACHE

MANUAL = ROOT / "docs" / "proved.md"
_GENERATED = re.compile(r"(?s)(<!-- lab: begin -->\n).*?(<!-- lab: end -->)")


def _is_proved(rule: str) -> bool:
    return bool(proved_on(recordings_of(rule_named(rule))))


def _proved_cves() -> list[str]:
    cves = (rule for rule in map(rule_named, PATHS) if rule.info.cve)
    return [rule.id for rule in cves if is_proved_on_two_releases(recordings_of(rule))]


def _sweep_file(product: Product) -> Path:
    return CACHE / "sweeps" / (re.sub(r"\W+", "-", product.name) + ".json")


def remember_sweep(product: Product, wrong_findings: int) -> None:
    path = _sweep_file(product)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"library": digest(), "wrong": wrong_findings}))


def forget_sweep(product: Product) -> None:
    _sweep_file(product).unlink(missing_ok=True)


def figures() -> str:
    """A sweep counts only if it was made on this machine, with the rules as they are now."""
    products, current = all_products(), digest()
    sweeps = {each: json.loads(path.read_text()) for each in products if (path := _sweep_file(each)).exists()}
    wrong = {product: sweep["wrong"] for product, sweep in sweeps.items() if sweep["library"] == current}
    instances = sum(len(product.instances) for product in wrong)
    return (
        f"rules: {len(PATHS)}\n"
        f"proved on real software, exposed and secured: {sum(map(_is_proved, PATHS))}\n"
        f"CVEs proved on a vulnerable and a patched release: {len(_proved_cves())}\n"
        f"products swept with these rules: {len(wrong)} of {len(products)}, in {instances} instances\n"
        f"wrong findings on those: {sum(wrong.values())}"
    )


def with_tables(page: str) -> str:
    """The manual's page, with its generated part made anew."""
    return _GENERATED.sub(lambda found: found[1] + _tables() + found[2], page)


def _tables() -> str:
    folders, proved = defaultdict(list), defaultdict(list)
    for rule, path in PATHS.items():
        folders[path.parent.name].append(rule)
        for product in proved_on(recordings_of(rule_named(rule))):
            proved[product].append(f"`{rule}`")
    counts = [(f"`{name}/`", len(rules), sum(map(_is_proved, rules))) for name, rules in folders.items()]
    products = sorted((each for each in all_products() if each.name in proved), key=lambda p: p.name.lower())
    rows = [(each.name, _releases(each), each.source.kind, ", ".join(proved[each.name])) for each in products]
    return (
        f"Of {len(PATHS)} rules, {sum(map(_is_proved, PATHS))} are proved, on {len(products)} products. "
        f"CVEs proved on a vulnerable and a patched release: {len(_proved_cves())}.\n\n"
        f"{_table(['Folder', 'Rules', 'Proved'], counts)}\n"
        f"{_table(['Product', 'Releases', 'From', 'Rules proved'], rows)}"
    )


def _releases(product: Product) -> str:
    return ", ".join(dict.fromkeys(product.source_of(each).version for each in product.instances))


def _table(heads: list[str], rows: Iterable[Iterable[object]]) -> str:
    head, *body = ("| " + " | ".join(map(str, row)) + " |\n" for row in (heads, *rows))
    return head + "|---" * len(heads) + "|\n" + "".join(body)
