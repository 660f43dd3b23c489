"""What a product shows of the server or the runtime under it."""

import json
import re

from lab.address import Address
from lab.cross_checks import confirms


@confirms("nginx-version")
def nginx_version(site: Address, _: str) -> object:
    return re.match(r"nginx/\d", site.get("/").header("Server"))


@confirms("apache-version")
def apache_version(site: Address, _: str) -> object:
    return re.match(r"Apache/\d", site.get("/").header("Server"))


@confirms("php-version")
def php_version(site: Address, _: str) -> object:
    return re.search(r"PHP/\d", site.get("/").header("X-Powered-By"))


@confirms("tomcat-version")
def tomcat_version(site: Address, _: str) -> object:
    return re.search(r"Apache Tomcat/\d", site.get("/no-such-page").text)


@confirms("go-pprof")
def go_profiles(site: Address, _: str) -> object:
    return site.get("/debug/pprof/goroutine?debug=1").text.startswith("goroutine profile:")


@confirms("go-expvar")
def go_variables(site: Address, _: str) -> object:
    return "HeapAlloc" in json.loads(site.get("/debug/vars").text)["memstats"]
