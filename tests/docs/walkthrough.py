"""Follows a page of the manual as a reader would, in a scratch folder."""

import os
import re
import subprocess
from contextlib import ExitStack

from policyql.engines.loopback.programs import free_ports, running
from tests.engines.programs import ENGINES, engine


def blocks(text):
    """The info string and the content of each fenced block."""
    return [
        (info.strip(), content) for _, info, content in re.findall(r"(?ms)^(```+)([^\n]*)\n(.*?)^\1$", text)
    ]


def follow(text, folder, programs):
    """Saves each rule or template, and runs each console block, with `programs` first on PATH."""
    environment = os.environ | {"PATH": os.pathsep.join([str(programs), str(ENGINES), os.environ["PATH"]])}
    # A page's own server gets a port that is free.
    port = free_ports(1)[0]
    if written := re.search(r"http\.server (\d+)", text):
        text = text.replace(written[1], str(port))

    def run(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        return done.returncode, done.stdout

    with ExitStack() as servers:
        for info, content in blocks(text):
            if info == "yaml template":
                name = re.search(r"(?m)^id: (\S+)", content)[1] + ".yaml"
                (folder / name).write_text(content, encoding="utf-8")
            elif info in ("pql", "pql wrong"):
                rule, template = re.search(r'(?m)^(?:rule (\S+)|tests "(\S+)\.ya?ml")', content).groups()
                name = f"{rule}.pql" if rule else f"{template}.tests.pql"
                (folder / name).write_text(content, encoding="utf-8")
                status, output = run(f"policyql check --strict {name} && policyql test {name}")
                assert status == (info == "pql wrong"), output
            elif info == "console":
                for command, expected in re.findall(r"(?ms)^\$ (.*?(?<!\\))\n(.*?)(?=^\$ |\Z)", content):
                    if "--engine nuclei" in command:
                        engine("nuclei")
                    if command.endswith("&"):
                        serve = f"cd '{folder}' && exec {command.removesuffix('&')}"
                        servers.enter_context(running(["bash", "-c", serve], port))
                        continue
                    output = run(command)[1]
                    pattern = ".*".join(map(re.escape, expected.strip().split("...")))
                    assert re.fullmatch(pattern, output.strip(), re.DOTALL), f"$ {command}\n{output}"
