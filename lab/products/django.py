from lab import HOST, HOST_NAME, Address, Instance, Product, PyPI, Sandbox

TOOLBAR_SETTINGS = f"""
INSTALLED_APPS += ["debug_toolbar"]
MIDDLEWARE += ["debug_toolbar.middleware.DebugToolbarMiddleware"]
INTERNAL_IPS = ["{HOST}"]
"""
TOOLBAR_URLS = "from debug_toolbar.toolbar import debug_toolbar_urls\nurlpatterns += debug_toolbar_urls()"


def start(box: Sandbox, settings: str = "", urls: str = "") -> Address:
    box.run("django-admin", "startproject", "shop", ".")
    hosts = [] if box.state == "host not allowed" else [HOST_NAME]
    settings += f"DEBUG = {box.exposed}\nALLOWED_HOSTS = {hosts}"
    for name, addition in (("shop/settings.py", settings), ("shop/urls.py", urls)):
        box.write(name, f"{(box.folder / name).read_text()}\n{addition}")
    box.start("python", "manage.py", "runserver", "--noreload", f"{HOST}:{box.port}")
    return box.http()


DJANGO = Product(
    "Django",
    PyPI("django==5.2.7"),
    start,
    [
        Instance("exposed", fires=["django-debug"]),
        Instance("host not allowed", fires=["django-debug"]),
        Instance("secured"),
    ],
)
TOOLBAR = Product(
    "Django Debug Toolbar",
    PyPI("django-debug-toolbar==6.0.0", "django==5.2.7"),
    lambda box: start(box, TOOLBAR_SETTINGS, TOOLBAR_URLS),
    # The toolbar shows only in debug mode.
    [Instance("exposed", fires=["django-debug-toolbar"], also=["django-debug"]), Instance("secured")],
)
