"""Files that lie in a project's folder, and are published with it."""

from lab import PASSWORD, PyPI, Sandbox
from lab.web_server import SITE, published


def environment_file(box: Sandbox) -> None:
    for name, value in (("APP_ENV", "production"), ("DB_PASSWORD", PASSWORD)):
        box.run("dotenv", "--file", ".env", "set", name, value, cwd=SITE)


def folder_view(box: Sandbox) -> None:
    program = """
        from ds_store import DSStore

        with DSStore.open(".DS_Store", "w+") as store:
            store["index.html"]["Iloc"] = (10, 10)
    """
    box.run("python", box.write("arrange.py", program), cwd=SITE)


DOTENV = published(
    "python-dotenv", PyPI("python-dotenv[cli]==1.2.4"), "dotenv-file", {"published": environment_file}
)
# Finder runs only on macOS. This library writes its files for disk images.
DS_STORE = published("ds_store", PyPI("ds-store==1.3.3"), "ds-store", {"published": folder_view})
