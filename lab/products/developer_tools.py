"""Tools that keep credentials or state in a project's folder, or in a home folder that is served."""

import json
from base64 import b64encode
from collections.abc import Callable

from lab import PASSWORD, Conda, Debian, Npm, PyPI, Sandbox
from lab.web_server import SITE, published


def npm_setting(name: str, value: str) -> Callable[[Sandbox], object]:
    setting = f"//packages.example.com/:{name}={value}"
    return lambda box: box.run("npm", "config", "set", "--userconfig", f"{SITE}/.npmrc", setting)


def terraform_state(box: Sandbox) -> None:
    box.write(f"{SITE}/main.tf", f'output "password" {{ value = "{PASSWORD}" }}')
    box.run("terraform", "apply", "-auto-approve", cwd=SITE)


def aws_login(box: Sandbox) -> None:
    for name, value in {"aws_access_key_id": "A" * 20, "aws_secret_access_key": "a" * 40}.items():
        box.run("aws", "configure", "set", name, value, env={"HOME": box.folder / SITE})


def kubectl_login(box: Sandbox) -> None:
    box.run(
        "kubectl",
        "config",
        "set-credentials",
        "deploy",
        f"--token={PASSWORD}",
        env={"HOME": box.folder / SITE},
    )


def composer_packages(box: Sandbox) -> None:
    """On the system's PHP, from tests/engines/install-servers: one that is only unpacked has no settings."""
    box.write("library/composer.json", json.dumps({"name": "shop/library", "version": "1.0.0"}))
    sources = [{"type": "path", "url": str(box.folder / "library")}, {"packagist.org": False}]
    box.write(
        f"{SITE}/composer.json", json.dumps({"repositories": sources, "require": {"shop/library": "*"}})
    )
    box.run("composer", "install", "--no-interaction", cwd=SITE, env={"COMPOSER_DISABLE_NETWORK": 1})


LOGINS = {
    "token": npm_setting("_authToken", f"npm_{'a' * 36}"),
    "password": npm_setting("_auth", b64encode(f"deploy:{PASSWORD}".encode()).decode()),
}
NPM = published("npm", Npm("npm@10.9.2"), "npmrc-token", LOGINS)
TERRAFORM = published(
    "Terraform", Conda("terraform=1.9.8"), "terraform-state", {"published": terraform_state}
)
AWS = published("AWS CLI", PyPI("awscli==1.46.2"), "aws-credentials", {"published": aws_login})
KUBECTL = published(
    "kubectl", Conda("kubernetes-client=1.34.3"), "kubeconfig-file", {"published": kubectl_login}
)
COMPOSER = published(
    "Composer",
    Debian("composer", version="2.5.5", overlay=True),
    "composer-installed",
    {"published": composer_packages},
)
