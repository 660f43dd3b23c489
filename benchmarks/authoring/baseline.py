"""The baseline: the same model and loop, writing nuclei YAML that the real nuclei loads and runs."""

import re
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from benchmarks.authoring.confinement import escape_route, fenced_in
from benchmarks.authoring.served.hosting import Hosting
from benchmarks.authoring.suite import Score, Task
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.process import NucleiError
from policyql.llm.author import Author
from policyql.llm.extraction import fenced, without_thinking
from policyql.llm.protocols import Model
from policyql.llm.review import Review, Stage

EXAMPLE = """id: git-config
info:
  name: Git configuration is published
  author: model
  severity: medium
http:
  - method: GET
    path:
      - "{{BaseURL}}/.git/config"
    matchers-condition: and
    matchers:
      - type: status
        status: [200]
      - type: word
        words: ["[core]", "repositoryformatversion"]
        condition: and
      - type: word
        words: ["<html"]
        negative: true
"""
INSTRUCTIONS = f"""A nuclei v3 template describes a security check.

```yaml
{EXAMPLE}```

Use `http` (with `path` from {{{{BaseURL}}}}, or `raw`) or `tcp` (with `host` {{{{Hostname}}}}). \
A `flow` may only join requests with && and ||. Match text that only the real flaw produces: \
never a status alone, everyday words, or text that the request holds. Detect; never harm the target.

Write one template for the check that the user describes. Answer with the YAML and nothing else. If problems \
come back, fix them all and send the whole template again."""


@dataclass
class TemplateAuthor(Author):
    """Repairs until nuclei loads the template, which is all that nuclei can tell an author offline."""

    nuclei: Path = Path("nuclei")

    def instructions(self, model: Model) -> str:
        return INSTRUCTIONS

    def find(self, content: str) -> str | None:
        content = without_thinking(content)
        start = re.search(r"(?m)^id:", content)
        return fenced(content) or (content[start.start() :] if start else None)

    def judge(self, text: str) -> Review:
        if not (problem := escape_route(text)):
            with Loopback() as loopback:
                try:
                    problem = run_nuclei(
                        self.nuclei, [Job(text, loopback.refusing().url())], proxy=loopback.gate().url
                    )[0].error
                except NucleiError:
                    problem = "nuclei did not load the template"
        return Review(Stage.UNREADABLE, (problem[:500],)) if problem else Review(Stage.ACCEPTED)


def score_templates(answers: list[tuple[Task, str]], nuclei: Path) -> list[Score]:
    """A template that could leave the target is not run, and counts as not compiling."""
    confined = [escape_route(text) is None for _, text in answers]
    scores = iter(run_templates(list(compress(answers, confined)), nuclei))
    return [next(scores) if runs else Score(False) for runs in confined]


def run_templates(answers: list[tuple[Task, str]], nuclei: Path) -> list[Score]:
    """One process runs them all. If one template brings it down, each is run alone."""
    try:
        return _run_together(answers, nuclei)
    except NucleiError:
        if len(answers) == 1:
            return [Score(False)]
        return [score for answer in answers for score in run_templates([answer], nuclei)]


def require_working(nuclei: Path) -> None:
    """Raises `NucleiError`, so that a broken scanner is never mistaken for a model's poor answers."""
    with Loopback() as loopback:
        if error := run_nuclei(nuclei, [Job(EXAMPLE, loopback.refusing().url())])[0].error:
            raise NucleiError(error)


def _run_together(answers: list[tuple[Task, str]], nuclei: Path) -> list[Score]:
    expected: list[list[bool]] = []
    jobs = []
    with Hosting() as hosting:
        for task, text in answers:
            servers = list(task.servers())
            expected.append([hidden.fires for hidden in servers])
            for hidden in servers:
                # Only http has redirects.
                server = hidden.server if task.protocol == "tcp" else fenced_in(hidden.server, text)
                jobs.append(Job(text, hosting.address_of(server, task.protocol, hidden.base)))
        results = iter(run_nuclei(nuclei, jobs, proxy=hosting.gate().url))
    scores = []
    for wanted in expected:
        runs = [(next(results), fires) for fires in wanted]
        loaded = not any(result.error for result, _ in runs)
        verdicts = tuple(bool(result.findings) == fires for result, fires in runs)
        scores.append(Score(loaded, verdicts if loaded else ()))
    return scores
