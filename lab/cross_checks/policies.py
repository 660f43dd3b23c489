"""The policies on headers, cookies and TLS. These parse what the rules match with patterns."""

import re
import socket
import ssl
import warnings
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from cryptography import x509

from lab.address import HOST, HOST_NAME, Address, Page
from lab.cross_checks import confirms

_MOST_REDIRECTS = 10


class _Cookie(NamedTuple):
    """In lower case."""

    name: str
    attributes: set[str]


@confirms("security-headers")
def security_headers(site: Address, finding: str) -> bool:
    page = _landing_page(site)
    policy, framing = page.header("Content-Security-Policy").lower(), page.header("X-Frame-Options").lower()
    referrer = page.header("Referrer-Policy").lower().split(",")[-1].strip()
    holds = {
        "no-content-security-policy": not policy,
        "no-nosniff": "nosniff" not in page.header("X-Content-Type-Options").lower(),
        "no-frame-protection": "frame-ancestors" not in policy and framing not in ("deny", "sameorigin"),
        "leaky-referrer": referrer in ("unsafe-url", "no-referrer-when-downgrade"),
    }
    return _is_document(page) and holds[finding]


@confirms("csp-weak-scripts")
def weak_script_sources(site: Address, finding: str) -> bool:
    page = _landing_page(site)
    parts = [part.split() for part in page.header("Content-Security-Policy").lower().split(";")]
    # Of two directives with one name, the first counts.
    directives = {words[0]: set(words[1:]) for words in reversed(parts) if words}
    sources = directives["script-src" if "script-src" in directives else "default-src"]
    is_dynamic = "'strict-dynamic'" in sources
    names_scripts = any(source.startswith(("'nonce-", "'sha")) for source in sources)
    anywhere = sources & {"*", "http:", "https:", "http://*", "https://*", "data:"}
    holds = {
        "inline-scripts": "'unsafe-inline'" in sources and not names_scripts and not is_dynamic,
        "scripts-from-anywhere": bool(anywhere) and not is_dynamic,
        "eval": "'unsafe-eval'" in sources,
    }
    return _is_document(page) and holds[finding]


@confirms("cookie-flags")
def cookie_flags(site: Address, finding: str) -> bool:
    cookies = [cookie for page in _entry_pages(site) for cookie in _cookies(page)]
    credentials = [each for each in cookies if each.name.endswith(("session", "auth", "jwt", "token", "sid"))]
    return {
        "no-same-site": any("samesite" not in cookie.attributes for cookie in cookies),
        "readable-credential": any("httponly" not in cookie.attributes for cookie in credentials),
    }[finding]


@confirms("cookie-without-secure")
def cookie_without_secure(site: Address, _: str) -> bool:
    _shake_hands(site)
    return any("secure" not in cookie.attributes for page in _entry_pages(site) for cookie in _cookies(page))


@confirms("session-page-cacheable")
def cacheable_session(site: Address, _: str) -> bool:
    return any(
        _shared_lifetime(page) > 0 and any(re.search("sess|sid", cookie.name) for cookie in _cookies(page))
        for page in _entry_pages(site)
    )


@confirms("hsts-missing")
def hsts_missing(site: Address, _: str) -> bool:
    _shake_hands(site)
    page = _landing_page(site)
    return _is_document(page) and not page.header("Strict-Transport-Security")


@confirms("https-redirect-missing")
def https_redirect_missing(site: Address, _: str) -> bool:
    _shake_hands(site)
    return not site.is_encrypted and _is_document(site.get("/"))


@confirms("tls-old-versions")
def old_versions(site: Address, finding: str) -> object:
    versions = {"tls-1-0": ssl.TLSVersion.TLSv1, "tls-1-1": ssl.TLSVersion.TLSv1_1}
    return _shake_hands(site, newest=versions[finding])


@confirms("tls-certificate")
def unreliable_certificate(site: Address, finding: str) -> bool:
    certificate = _shake_hands(site)
    left = certificate.not_valid_after_utc - datetime.now(UTC)
    return {
        "expired": left < timedelta(0),
        "expires-soon": timedelta(0) <= left < timedelta(days=14),
        "self-signed": certificate.issuer == certificate.subject,
    }[finding]


@confirms("tls-weak-cipher")
def weak_cipher(site: Address, finding: str) -> object:
    suites = {"no-forward-secrecy": "kRSA", "legacy-encryption": "ALL:!AESGCM:!AESCCM:!ARIAGCM:!CHACHA20"}
    return _shake_hands(site, newest=ssl.TLSVersion.TLSv1_2, suites=suites[finding])


def _shake_hands(
    site: Address, newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3, suites: str = "ALL"
) -> x509.Certificate:
    """Raises `OSError` if the server refuses, which confirms nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version, context.maximum_version = ssl.TLSVersion.MINIMUM_SUPPORTED, newest
    context.set_ciphers(f"{suites}:@SECLEVEL=0")
    with (
        socket.create_connection((HOST, site.port), 30) as plain,
        context.wrap_socket(plain, server_hostname=HOST_NAME) as connection,
    ):
        return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b"")


def _landing_page(site: Address) -> Page:
    """Where the home page's redirects end. Whatever host they name, only the instance is asked."""
    url, jar = f"{site.url}/", dict[str, str]()
    for _ in range(_MOST_REDIRECTS + 1):
        parts = urlsplit(url)
        origin = Address("https" if parts.scheme == "https" else "http", site.port)
        headers = {"Cookie": "; ".join(jar.values())} if jar else {}
        page = origin.get(parts.path or "/", headers)
        jar |= {
            line.partition("=")[0]: line.partition(";")[0] for line in page.headers.get_all("Set-Cookie", [])
        }
        url = urljoin(url, page.header("Location"))
        if page.status not in range(300, 400):
            break
    return page


def _entry_pages(site: Address) -> list[Page]:
    return [site.get("/"), site.get("/login")]


def _is_document(page: Page) -> bool:
    return page.status == 200 and page.headers.get_content_type() == "text/html"


def _cookies(page: Page) -> list[_Cookie]:
    lines = [line.lower().split(";") for line in page.headers.get_all("Set-Cookie", [])]
    names = [[part.partition("=")[0].strip() for part in line] for line in lines]
    return [_Cookie(name, set(attributes)) for name, *attributes in names]


def _shared_lifetime(page: Page) -> int:
    """The seconds for which a proxy may use the page without asking again."""
    parts = [part.strip().partition("=") for part in page.header("Cache-Control").lower().split(",")]
    directives = {name: value.strip('"') for name, _, value in parts}
    if directives.keys() & {"private", "no-store", "no-cache"}:
        return 0
    return int(directives.get("s-maxage") or directives.get("max-age") or 0)
