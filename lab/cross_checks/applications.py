"""What many products show through the framework that they are built on."""

import re
from urllib.parse import urljoin

from lab.address import Address
from lab.cross_checks import confirms


@confirms("openapi-document")
def api_description(site: Address, _: str) -> bool:
    paths = ("/openapi.json", "/swagger.json", "/v3/api-docs", "/v2/api-docs", "/swagger/v1/swagger.json")
    return any(page.status == 200 and '"paths"' in page.text for page in map(site.get, paths))


@confirms("express-stack-trace")
def node_stack_trace(site: Address, _: str) -> bool:
    pages = site.get("/%ff"), site.request("POST", "/no-such-page", {"Content-Type": "application/json"}, "[")
    return any(page.status >= 400 and "/node_modules/" in page.text for page in pages)


@confirms("source-map")
def published_sources(site: Address, _: str) -> bool:
    scripts = re.findall(r"""src=["']([^"'?:]+js)["'?]""", site.get("/").text)
    maps = (site._replace(base="").get(urljoin(f"{site.base}/", f"{script}.map")) for script in scripts)
    return any('"sourcesContent"' in page.text for page in maps)
