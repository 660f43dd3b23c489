from lab import Address, Instance, Product, Sandbox
from lab.web_server import NGINX, start_nginx

EXPOSED = """
    autoindex on;
    add_header Access-Control-Allow-Origin $http_origin;
    add_header Access-Control-Allow-Credentials true;
    add_header Strict-Transport-Security "max-age=300";
    if ($arg_next) { return 302 $arg_next; }
    if ($http_x_forwarded_host) { return 302 https://$http_x_forwarded_host/login; }
    location = /shop/nginx_status { stub_status; }
"""
SECURED = """
    server_tokens off;
    add_header Access-Control-Allow-Origin https://app.example.com;
    add_header Access-Control-Allow-Credentials true;
    add_header Strict-Transport-Security "max-age=31536000";
    add_header Content-Security-Policy "frame-ancestors 'self'";
    if ($arg_next) { return 302 /login?next=$arg_next; }
    if ($http_x_forwarded_host) { return 302 https://www.example.com/login; }
    location = /shop/nginx_status { stub_status; deny all; }
"""


def start(box: Sandbox) -> Address:
    box.write("www/shop/index.html", '<form><input name="secret" type="password"></form>')
    box.write("www/shop/uploads/notes.txt")
    start_nginx(box, EXPOSED if box.exposed else SECURED)
    return box.http("/shop")


EVIDENCE = {
    "cors-null-origin": "",
    "cors-reflected-origin": "",
    "directory-listing": "path=/uploads/",
    "host-header-redirect": "",
    "hsts-short-lifetime": "seconds=300",
    "login-page-framing": "path=/",
    "nginx-stub-status": "path=/nginx_status",
    "nginx-version": "release=1.22.1",
    "open-redirect-parameter": "name=next",
}
SERVER = Product("nginx", NGINX, start, [Instance("exposed", fires=EVIDENCE), Instance("secured")])
