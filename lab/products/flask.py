from lab import HOST, PASSWORD, Address, Instance, Product, PyPI, Sandbox

APPLICATION = f"""
from flask import Flask

app = Flask(__name__)
app.secret_key = "{PASSWORD}"
app.add_url_rule("/", "home", lambda: "<html><body><h1>Shop</h1></body></html>")
"""


def start(box: Sandbox, *options: str, extension: str = "") -> Address:
    box.write("app.py", APPLICATION + extension)
    debug = "--debug" if box.exposed else "--no-debug"
    box.start("flask", "run", debug, "--no-reload", "--host", HOST, "--port", box.port, *options)
    return box.http()


def start_with_toolbar(box: Sandbox) -> Address:
    toolbar = "from flask_debugtoolbar import DebugToolbarExtension\nDebugToolbarExtension(app)"
    return start(box, "--no-debugger", extension=toolbar)


WERKZEUG = Product(
    "Werkzeug",
    PyPI("werkzeug==3.1.9", "flask==3.1.3"),
    start,
    [Instance("exposed", fires=["werkzeug-console"]), Instance("secured")],
)
TOOLBAR = Product(
    "Flask-DebugToolbar",
    PyPI("flask-debugtoolbar==0.16.0", "flask==3.1.3"),
    start_with_toolbar,
    [Instance("exposed", fires=["flask-debug-toolbar"]), Instance("secured")],
)
