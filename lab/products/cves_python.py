"""Vulnerable and patched releases of Python servers."""

from lab import HOST, Address, Conda, Instance, Product, PyPI, Sandbox

# For releases that do not run on a current Python.
OLD_PYTHON = "3.9.23"


def start_aiohttp(box: Sandbox) -> Address:
    box.write("static/site.css", "h1 { color: teal }")
    program = f"""
        from aiohttp import web

        async def home(request):
            return web.Response(text="Shop")

        app = web.Application(middlewares=[web.normalize_path_middleware()])
        app.add_routes([web.get("/", home), web.static("/static", "static", follow_symlinks=True)])
        web.run_app(app, host="{HOST}", port={box.port})
    """
    box.start("python", box.write("shop.py", program))
    return box.http()


AIOHTTP = Product(
    "aiohttp",
    PyPI("aiohttp==3.9.1"),
    start_aiohttp,
    [
        Instance(
            "redirecting",
            source=PyPI("aiohttp==3.7.3", python=OLD_PYTHON),
            fires=["CVE-2021-21330", "CVE-2024-23334"],
        ),
        Instance(
            "redirect patched",
            source=PyPI("aiohttp==3.7.4", python=OLD_PYTHON),
            fires=["CVE-2024-23334"],
            secures=["CVE-2021-21330"],
        ),
        Instance("vulnerable", fires={"CVE-2024-23334": "path=/static"}),
        Instance("patched", source=PyPI("aiohttp==3.9.2")),
    ],
)


def start_django(box: Sandbox) -> Address:
    """A site like a content management system, with one view for every path that ends in a slash."""
    box.run("django-admin", "startproject", "shop", ".")
    with (box.folder / "shop/settings.py").open("a") as settings:
        settings.write('DEBUG = False\nALLOWED_HOSTS = ["*"]\n')
    routes = """
        from django.contrib import admin
        from django.http import HttpResponse
        from django.urls import path, re_path

        urlpatterns = [path("admin/", admin.site.urls), re_path(r"^(.*)/$", lambda *_: HttpResponse("Shop"))]
    """
    box.write("shop/urls.py", routes)
    box.start("gunicorn", "--preload", "--threads", 8, "--bind", f"{HOST}:{box.port}", "shop.wsgi")
    return box.http()


def django(version: str) -> PyPI:
    return PyPI(f"django=={version}", "gunicorn==23.0.0", "pytz==2024.2", python=OLD_PYTHON)


DJANGO = Product(
    "Django under Gunicorn",
    django("2.0.7"),
    start_django,
    [Instance("vulnerable", fires=["CVE-2018-14574"]), Instance("patched", source=django("2.0.8"))],
)


def start_http_server(box: Sandbox) -> Address:
    box.write("www/index.html", "<h1>Shop</h1>")
    box.start("python", "-m", "http.server", "--bind", HOST, box.port, cwd="www")
    return box.http()


HTTP_SERVER = Product(
    "Python",
    Conda("python=3.10.5"),
    start_http_server,
    [Instance("vulnerable", fires=["CVE-2021-28861"]), Instance("patched", source=Conda("python=3.10.6"))],
)


def start_werkzeug(box: Sandbox) -> Address:
    program = f"""
        from werkzeug import Response, run_simple

        run_simple("{HOST}", {box.port}, Response("Shop"), use_debugger=True, threaded=True)
    """
    box.start("python", box.write("shop.py", program))
    return box.http()


WERKZEUG = Product(
    "older Werkzeug",
    PyPI("werkzeug==3.0.2"),
    start_werkzeug,
    [
        # The console is on in both.
        Instance("vulnerable", fires=["CVE-2024-34069"], also=["werkzeug-console"]),
        Instance("patched", source=PyPI("werkzeug==3.0.3"), also=["werkzeug-console"]),
    ],
)


def start_datasette(box: Sandbox) -> Address:
    box.start("datasette", "--host", HOST, "--port", box.port)
    return box.http()


DATASETTE = Product(
    "Datasette",
    # This release imports pkg_resources, which setuptools has since dropped.
    PyPI("datasette==0.65.1", "setuptools==75.8.0"),
    start_datasette,
    [
        Instance("vulnerable", fires={"CVE-2025-64481": "release=0.65.1"}),
        Instance("patched", source=PyPI("datasette==0.65.2")),
    ],
)


def start_voila(box: Sandbox) -> Address:
    box.write("notebooks/notes.txt")
    box.start("voila", "--no-browser", f"--Voila.ip={HOST}", f"--port={box.port}", cwd="notebooks")
    return box.http()


VOILA = Product(
    "Voila",
    PyPI("voila==0.5.5"),
    start_voila,
    [Instance("vulnerable", fires=["CVE-2024-30265"]), Instance("patched", source=PyPI("voila==0.5.6"))],
)


def start_mkdocs(box: Sandbox) -> Address:
    box.write("mkdocs.yml", "site_name: Shop\nsite_url: https://shop.example/manual/")
    box.write("docs/index.md", "# Shop")
    box.start("mkdocs", "serve", "--dev-addr", f"{HOST}:{box.port}")
    site = box.http("/manual")
    box.wait_until(lambda: site.get("/").status == 200)
    return site


def mkdocs(version: str) -> PyPI:
    return PyPI(f"mkdocs=={version}", "jinja2==3.0.3", "markdown==3.3.7")


MKDOCS = Product(
    "MkDocs",
    mkdocs("1.2.2"),
    start_mkdocs,
    [Instance("vulnerable", fires=["CVE-2021-40978"]), Instance("patched", source=mkdocs("1.2.3"))],
)
