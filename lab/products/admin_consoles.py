"""Tools that give a browser a terminal, a flow editor, a database or a mailbox."""

import json

from lab import BCRYPT_OF_PASSWORD, HOST, PASSWORD, Address, Conda, Instance, Npm, Product, PyPI, Sandbox


def start_ttyd(box: Sandbox) -> Address:
    login = [] if box.exposed else ["--credential", f"operator:{PASSWORD}"]
    box.start("ttyd", "--interface", HOST, "--port", box.port, "--base-path", "/terminal", *login, "true")
    return box.http("/terminal")


def start_node_red(box: Sandbox) -> Address:
    settings: dict[str, object] = {"uiHost": HOST, "uiPort": box.port, "httpAdminRoot": "/red"}
    settings["externalModules"] = {"palette": {"allowInstall": False}}
    if not box.exposed:
        user = {"username": "operator", "password": BCRYPT_OF_PASSWORD, "permissions": "*"}
        settings["adminAuth"] = {"type": "credentials", "users": [user]}
    box.write("settings.js", f"module.exports = {json.dumps(settings)};")
    box.start("node-red", "--userDir", box.folder)
    return box.http("/red")


def start_sqlite_web(box: Sandbox) -> Address:
    box.run("python", "-c", "import sqlite3; sqlite3.connect('shop.db').execute('create table orders (id)')")
    options = ["--no-browser", "--host", HOST, "--port", str(box.port), "--url-prefix", "/database"]
    login = [] if box.exposed else ["--password"]
    box.start(
        "sqlite_web", *options, *login, "shop.db", env={"SQLITE_WEB_PASSWORD": PASSWORD} if login else {}
    )
    return box.http("/database")


def start_mailpit(box: Sandbox) -> Address:
    places = ["--listen", f"{HOST}:{box.port}", "--smtp", f"{HOST}:{box.free_port()}", "--webroot", "mail"]
    login = {} if box.exposed else {"MP_UI_AUTH": f"operator:{PASSWORD}"}
    box.start("mailpit", *places, "--disable-version-check", "--smtp-disable-rdns", env=login)
    return box.http("/mail")


def start_maildev(box: Sandbox) -> Address:
    places = [
        "--ip",
        HOST,
        "--web",
        str(box.port),
        "--smtp",
        str(box.free_port()),
        "--base-pathname",
        "/mail",
    ]
    login = [] if box.exposed else ["--web-user", "operator", "--web-pass", PASSWORD]
    box.start("maildev", *places, "--web-ip", HOST, *login)
    return box.http("/mail")


TTYD = Product(
    "ttyd", Conda("ttyd=1.7.7"), start_ttyd, [Instance("exposed", fires=["ttyd-open"]), Instance("secured")]
)
NODE_RED = Product(
    "Node-RED",
    Npm("node-red@4.0.9"),
    start_node_red,
    [Instance("exposed", fires={"node-red-open": "release=4.0.9"}), Instance("secured")],
)
SQLITE_WEB = Product(
    "sqlite-web",
    PyPI("sqlite-web==0.8.2"),
    start_sqlite_web,
    [Instance("exposed", fires=["sqlite-web-open"]), Instance("secured")],
)
MAILPIT = Product(
    "Mailpit",
    Conda("mailpit=1.30.1"),
    start_mailpit,
    [Instance("exposed", fires=["mailpit-open"]), Instance("secured")],
)
MAILDEV = Product(
    "MailDev",
    Npm("maildev@2.2.1"),
    start_maildev,
    [Instance("exposed", fires={"maildev-open": "release=2.2.1"}), Instance("secured")],
)
