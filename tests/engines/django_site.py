"""Runs the admin site of Django, with its own login form and CSRF protection.

Django accepts a token again and again. `spend_token` has it draw a new one after each POST.
"""

import subprocess
from contextlib import contextmanager

from policyql.engines.loopback.programs import free_ports, running
from policyql.engines.loopback.server import HOST
from tests.engines.programs import system_program

_SETTINGS = """
from pathlib import Path

SECRET_KEY = "for-this-test"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "site_urls"
STATIC_URL = "/static/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(__file__).with_name("db")}}
INSTALLED_APPS = [
    f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sessions", "messages")
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "site_urls.spend_token",
]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ]},
}]
"""
_URLS = """
from django.contrib import admin
from django.middleware.csrf import rotate_token
from django.urls import path

urlpatterns = [path("admin/", admin.site.urls)]


def spend_token(get_response):
    def middleware(request):
        response = get_response(request)
        if request.method == "POST":
            rotate_token(request)
            response.set_cookie("csrftoken", request.META["CSRF_COOKIE"])
        return response

    return middleware
"""


@contextmanager
def django_admin(folder, user, password):
    """Yields the URL of a site with one administrator."""
    (folder / "site_settings.py").write_text(_SETTINGS)
    (folder / "site_urls.py").write_text(_URLS)

    def command(*words):
        return [system_program("django-admin"), *words, f"--pythonpath={folder}", "--settings=site_settings"]

    create = command("createsuperuser", "--noinput", f"--username={user}", "--email=admin@example.test")
    for each in (command("migrate"), create):
        subprocess.run(each, env={"DJANGO_SUPERUSER_PASSWORD": password}, capture_output=True, check=True)
    [port] = free_ports(1)
    with running(command("runserver", "--noreload", f"{HOST}:{port}"), port):
        yield f"http://{HOST}:{port}"
