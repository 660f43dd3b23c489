"""Weak settings with which many web products come."""

from lab.address import Address, Page
from lab.cross_checks import confirms


@confirms("http-trace")
def trace(site: Address, _: str) -> bool:
    return "sent-by-the-lab" in site.request("TRACE", "/", {"X-Probe": "sent-by-the-lab"}).text


@confirms("cors-null-origin")
def null_origin(site: Address, _: str) -> bool:
    return _trusts(site, "null")


@confirms("cors-reflected-origin")
def any_origin(site: Address, _: str) -> bool:
    return _trusts(site, "https://stranger.example")


@confirms("login-page-framing")
def framed_login(site: Address, _: str) -> bool:
    pages = (site.get("/"), site.get("/login"))
    return any("<input" in page.text and "password" in page.text and _can_be_framed(page) for page in pages)


@confirms("session-cookie-httponly")
def readable_session(site: Address, _: str) -> bool:
    cookies = [cookie.lower() for cookie in site.get("/").headers.get_all("Set-Cookie", [])]
    sessions = [cookie for cookie in cookies if cookie.partition("=")[0].endswith(("sid", "sessionid"))]
    return any("httponly" not in cookie for cookie in sessions)


def _trusts(site: Address, origin: str) -> bool:
    page = site.get("/", {"Origin": origin})
    allowed = page.header("Access-Control-Allow-Origin"), page.header("Access-Control-Allow-Credentials")
    return allowed == (origin, "true")


def _can_be_framed(page: Page) -> bool:
    has_option = page.header("X-Frame-Options").upper() in ("DENY", "SAMEORIGIN")
    return not has_option and "frame-ancestors" not in page.header("Content-Security-Policy")
