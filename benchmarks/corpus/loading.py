"""Asks each scanner whether it loads a text. No target is given, so nothing is sent."""

import re
from collections.abc import Sequence

from policyql.engines.nuclei.process import NucleiError, run_offline
from tests.engines.programs import engine
from tests.engines.xray import XrayRunner


def load_errors(scanner: str, texts: Sequence[str]) -> list[str]:
    """For each text, why it does not load, or an empty string."""
    if not texts:
        return []
    if scanner == "xray":
        with XrayRunner() as runner:
            return runner.check(texts)
    # nuclei would keep only one of two templates with the same id.
    files = {
        f"load-{index}.yaml": re.sub(r"(?m)^id: .*", f"id: load-{index}", text, count=1)
        for index, text in enumerate(texts)
    }
    files["canary.yaml"] = _CANARY
    _, log = run_offline(engine("nuclei"), files, [], ["-t", "."])
    complaints = re.findall(r"(?m)^.*Could not (?:parse|load).*?load-(\d+)\.yaml[: ]*(.*)", log)
    errors = {int(index): reason or "not loaded" for index, reason in complaints}
    # nuclei exits with 0 whatever it loaded, so its own count has to confirm the complaints.
    counted = re.search(r"Templates loaded for current scan: (\d+)", log)
    if not counted or int(counted[1]) != len(files) - len(errors):
        raise NucleiError(f"nuclei's count of loaded templates does not fit its {len(errors)} complaints")
    return [errors.get(index, "") for index in range(len(texts))]


# With no template that loads, nuclei prints no count.
_CANARY = """\
id: canary
info: {name: Canary, author: policyql, severity: info}
http: [{path: ["{{BaseURL}}"], matchers: [{type: status, status: [200]}]}]
"""
