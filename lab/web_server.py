"""nginx, for declarations that need a web server: to publish files, or in front of a product."""

from collections.abc import Callable, Mapping

from lab import HOST, Address, Debian, Instance, Product, Sandbox
from lab.sources import Source

NGINX = Debian("nginx", version="1.22.1")
# The folder of the sandbox that `published` serves, and its base path.
SITE, _BASE = "www/shop", "/shop"


def start_nginx(box: Sandbox, directives: str, listen: str = "") -> None:
    """Serves the sandbox's `www`. `directives` go in the server block, and `listen` may be `ssl`."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    settings = f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path nginx-{kind};" for kind in kinds)}
            server {{ listen {HOST}:{box.port} {listen}; root www; {directives} }}
        }}
    """
    box.start("nginx", "-e", "stderr", "-p", box.folder, "-c", box.write("nginx.conf", settings))


def published(
    name: str, tool: Source, rule: str, files: Mapping[str, Callable[[Sandbox], object]]
) -> Product:
    """A tool whose files are left on a web site. `files` says, by state, how to make them in `SITE`.

    Each is served by an instance of its own. One more has the first, and denies all but its home page.
    """

    def start(box: Sandbox) -> Address:
        box.write(f"{SITE}/index.html", "<h1>Shop</h1>")
        files.get(box.state, next(iter(files.values())))(box)
        denial = f"location ~ ^{_BASE}/(?!(index.html)?$) {{ deny all; }}"
        start_nginx(box, f"server_tokens off; {'' if box.exposed else denial}")
        return box.http(_BASE)

    instances = [*(Instance(state, fires=[rule]) for state in files), Instance("denied")]
    return Product(name, tool, start, instances, needs=[NGINX])
