"""Working copies that were deployed with their metadata."""

from lab import Debian, Sandbox
from lab.web_server import SITE, published


def git_repository(box: Sandbox) -> None:
    box.run("git", "init", "--quiet", SITE)


def svn_working_copy(box: Sandbox) -> None:
    box.run("svnadmin", "create", "repository")
    box.run("svn", "checkout", f"file://{box.folder}/repository", SITE)


GIT = published("Git", Debian("git", version="2.39.5"), "git-config", {"published": git_repository})
