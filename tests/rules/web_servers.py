"""General web servers. Each function starts one, exposed or secured, and yields its URL."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from policyql.engines.loopback.server import HOST
from tests.engines import programs
from tests.engines.programs import system_program
from tests.rules.launch import PASSWORD, launched, write
from tests.support import needs

_NGINX_EXPOSED = """
    autoindex on;
    add_header Access-Control-Allow-Origin $http_origin;
    add_header Access-Control-Allow-Credentials true;
    add_header Strict-Transport-Security "max-age=300";
    if ($arg_next) { return 302 $arg_next; }
    if ($http_x_forwarded_host) { return 302 https://$http_x_forwarded_host/login; }
    location = /nginx_status { stub_status; }
"""
_NGINX_SECURED = r"""
    server_tokens off;
    add_header Access-Control-Allow-Origin https://app.example.com;
    add_header Access-Control-Allow-Credentials true;
    add_header Strict-Transport-Security "max-age=31536000";
    add_header Content-Security-Policy "frame-ancestors 'self'";
    if ($arg_next) { return 302 /login?next=$arg_next; }
    if ($http_x_forwarded_host) { return 302 https://www.example.com/login; }
    location = /nginx_status { stub_status; deny all; }
    location ~ /\.git|\.key$ { deny all; }
"""
_APACHE_MODULES = ("mpm_event", "authz_core", "autoindex", "dav", "dav_fs", "dir", "info", "status")


@contextmanager
def nginx(folder, exposed):
    site = folder / "site"
    write(site / "index.html", '<form><input name="secret" type="password"></form>')
    write(site / "uploads" / "notes.txt", "")
    subprocess.run([system_program("git"), "init", "--quiet", site], check=True)
    make_key = [system_program("openssl"), "genpkey", "-algorithm", "ed25519", "-out", site / "server.key"]
    subprocess.run(make_key, check=True)
    with programs.nginx(folder, f'root "{site}"; {_NGINX_EXPOSED if exposed else _NGINX_SECURED}') as url:
        yield url


@contextmanager
def apache(folder, exposed):
    modules = needs(Path("/usr/lib/apache2/modules"))
    loads = "\n".join(f"LoadModule {name}_module {modules}/mod_{name}.so" for name in _APACHE_MODULES)
    access = "Require all granted" if exposed else "Require all denied"
    hardening = "" if exposed else "ServerTokens Prod\nTraceEnable off"
    write(folder / "site" / "dav" / "notes.txt", "")

    def command(port):
        settings = f"""
            {loads}
            {hardening}
            ServerName {HOST}
            Listen {HOST}:{port}
            PidFile apache.pid
            ErrorLog apache.log
            DavLockDB locks
            DocumentRoot site
            Options {"Indexes" if exposed else "None"}
        """
        handlers = {
            "server-status": "SetHandler server-status",
            "server-info": "SetHandler server-info",
            "dav": "Dav On",
        }
        for path, handler in handlers.items():
            settings += f"<Location /{path}>\n{handler}\n{access}\n</Location>\n"
        return [system_program("apache2"), "-X", "-d", folder, "-f", write(folder / "apache.conf", settings)]

    with launched(folder, command) as address:
        yield f"http://{address}"


@contextmanager
def php(folder, exposed):
    site = folder / "site"
    write(site / "index.php", "<?php session_start(); echo 'Welcome';")
    write(site / "info.php", "<?php phpinfo();")
    hardening = "expose_php = Off\nsession.cookie_httponly = 1\ndisable_functions = phpinfo"
    settings = f'session.save_path = "{folder}"\n{"session.cookie_httponly = 0" if exposed else hardening}'
    program = [system_program("php"), "-n", "-c", write(folder / "php.ini", settings), "-t", site]
    with launched(folder, lambda port: [*program, "-S", f"{HOST}:{port}"]) as address:
        yield f"http://{address}"


@contextmanager
def haproxy(folder, exposed):
    def command(port):
        settings = f"""
            global
              maxconn 200
            listen statistics
              mode http
              bind {HOST}:{port}
              stats enable
              {"" if exposed else f"stats auth operator:{PASSWORD}"}
        """
        return [system_program("haproxy"), "-db", "-f", write(folder / "haproxy.cfg", settings)]

    with launched(folder, command) as address:
        yield f"http://{address}"
