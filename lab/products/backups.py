"""Dumps and archives that were left on a web site."""

from collections.abc import Callable

from lab import HOST, Debian, Sandbox
from lab.web_server import SITE, published

TABLE = "CREATE TABLE customers (name text); INSERT INTO customers VALUES ('Ann');"


def pg_dump(name: str, *options: str) -> Callable[[Sandbox], None]:
    def make(box: Sandbox) -> None:
        programs, port = box.root / "usr/lib/postgresql/15/bin", box.free_port()
        box.run(programs / "initdb", "--no-sync", "--auth=trust", "--username=lab", "data")
        server = ["-D", "data", "-h", HOST, "-k", "", "--dynamic_shared_memory_type=mmap"]
        box.start(programs / "postgres", *server, "-p", port, port=port)
        client = {"PGHOST": HOST, "PGPORT": str(port), "PGUSER": "lab", "PGDATABASE": "postgres"}
        box.wait_until(lambda: "ready to accept connections" in box.last_output())
        box.run(programs / "psql", "--command", TABLE, env=client)
        box.run(programs / "pg_dump", *options, "--file", f"{SITE}/{name}", env=client)

    return make


def mariadb_dump(*options: str) -> Callable[[Sandbox], None]:
    def make(box: Sandbox) -> None:
        port = box.free_port()
        (box.folder / "data").mkdir()
        server = [
            f"--datadir={box.folder}/data",
            f"--socket={box.folder}/socket",
            "--innodb-log-file-size=4M",
        ]
        server += [f"--bind-address={HOST}", f"--port={port}", "--skip-grant-tables", "--skip-name-resolve"]
        box.start("mariadbd", "--no-defaults", *server, port=port)
        client = ["--no-defaults", f"--socket={box.folder}/socket"]
        box.run("mariadb", *client, input=f"CREATE DATABASE shop; USE shop; {TABLE}")
        box.run("mariadb-dump", *client, *options, f"--result-file={SITE}/dump.sql", "shop")

    return make


def sqlite_file(box: Sandbox) -> None:
    box.run("sqlite3", f"{SITE}/db.sqlite3", TABLE)


def sqlite_dump(box: Sandbox) -> None:
    box.write(f"{SITE}/db.sql", box.run("sqlite3", "shop.db", TABLE, ".dump"))


def redis_snapshot(box: Sandbox) -> None:
    port = box.free_port()
    box.start("redis-server", "--bind", HOST, "--port", port, "--dir", SITE, port=port)
    box.run("redis-cli", "-h", HOST, "-p", port, "save")


def zip_archive(box: Sandbox) -> None:
    box.run("zip", "backup.zip", "index.html", cwd=SITE)


def tar_archive(box: Sandbox) -> None:
    box.run("tar", "--create", "--gzip", "--file=site.tar.gz", "index.html", cwd=SITE)


SQLITE = Debian("sqlite3", version="3.40.1")
PG_DUMP = published(
    "pg_dump",
    Debian("postgresql-15", "postgresql-client-15", version="15.20"),
    "sql-dump",
    {"plain": pg_dump("backup.sql"), "custom format": pg_dump("db.dump", "--format=custom")},
)
MARIADB_DUMP = published(
    "mariadb-dump",
    Debian("mariadb-client", "mariadb-client-core", "mariadb-server-core", version="10.11.19"),
    "sql-dump",
    {
        "plain": mariadb_dump(),
        "no comments": mariadb_dump("--skip-comments"),
        "compact": mariadb_dump("--compact"),
    },
)
SQLITE_FILE = published("SQLite", SQLITE, "sqlite-database", {"published": sqlite_file})
SQLITE_DUMP = published("SQLite shell", SQLITE, "sql-dump", {"published": sqlite_dump})
REDIS_SNAPSHOT = published(
    "Redis snapshot",
    Debian("redis-server", "redis-tools", version="7.0.15"),
    "redis-snapshot",
    {"published": redis_snapshot},
)
ZIP = published("Zip", Debian("zip", version="3.0"), "site-archive", {"published": zip_archive})
TAR = published("GNU tar", Debian("tar", version="1.34"), "site-archive", {"published": tar_archive})
