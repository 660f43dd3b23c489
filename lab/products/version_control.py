"""Working copies that were deployed with their metadata."""

from lab import PASSWORD, Debian, Sandbox
from lab.web_server import SITE, published


def git_repository(box: Sandbox) -> None:
    box.run("git", "init", "--quiet", SITE)


def git_login(box: Sandbox) -> None:
    login = f"url=https://deploy:{PASSWORD}@git.example.com\n"
    box.run("git", "credential-store", "store", input=login, env={"HOME": box.folder / SITE})


def svn_working_copy(box: Sandbox) -> None:
    box.run("svnadmin", "create", "repository")
    box.run("svn", "checkout", f"file://{box.folder}/repository", SITE)


def hg_repository(box: Sandbox) -> None:
    box.run("hg", "init", SITE, env={"PYTHONPATH": box.root / "usr/lib/python3/dist-packages"})


GIT = Debian("git", version="2.39.5")
REPOSITORY = published("Git", GIT, "git-config", {"published": git_repository})
LOGINS = published("git-credential-store", GIT, "git-credentials", {"published": git_login})
SUBVERSION = published(
    "Subversion", Debian("subversion", version="1.14.2"), "svn-database", {"published": svn_working_copy}
)
MERCURIAL = published(
    "Mercurial",
    Debian("mercurial", "mercurial-common", version="6.3.2"),
    "mercurial-repository",
    {"published": hg_repository},
)
