"""The usual protection of a product that has no login of its own: something in front of it."""

from lab import BCRYPT_OF_PASSWORD, HOST, Debian, Sandbox
from lab.web_server import start_nginx

HAPROXY = Debian("haproxy", version="2.6.12")


def port_behind_login(box: Sandbox) -> int:
    """The port for the product. Unless it is exposed, nginx takes the scanned one and asks for a login."""
    if box.exposed:
        return box.port
    port, users = box.free_port(), box.write("gateway-users", f"operator:{BCRYPT_OF_PASSWORD}")
    login = f"auth_basic staff; auth_basic_user_file {users};"
    start_nginx(box, f"server_tokens off; location / {{ {login} proxy_pass http://{HOST}:{port}; }}")
    return port


def port_behind_allow_list(box: Sandbox) -> int:
    """The same for a tcp service, with HAProxy as a firewall that admits only another network."""
    if box.exposed:
        return box.port
    port = box.free_port()
    settings = f"""
        listen service
            bind {HOST}:{box.port}
            tcp-request connection reject unless {{ src 192.0.2.0/24 }}
            server product {HOST}:{port}
    """
    box.start("haproxy", "-db", "-n", 200, "-f", box.write("gateway.cfg", settings))
    return port
