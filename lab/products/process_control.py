"""Programs that start, stop and watch other programs."""

from lab import HOST, PASSWORD, Address, Debian, Instance, Product, PyPI, Sandbox
from lab.gateways import HAPROXY, port_behind_allow_list


def start_supervisor(box: Sandbox) -> Address:
    password = "123" if box.state == "sample login" else PASSWORD
    settings = f"""
        [supervisord]
        nodaemon = true
        [rpcinterface:supervisor]
        supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
        [inet_http_server]
        port = {HOST}:{box.port}
        {"" if box.state == "exposed" else "username = user"}
        {"" if box.state == "exposed" else f"password = {password}"}
    """
    box.start("supervisord", "-c", box.write("supervisord.conf", settings))
    return box.http()


def start_monit(box: Sandbox) -> Address:
    allowed = {"exposed": HOST, "sample login": "admin:monit", "secured": f'admin:"{PASSWORD}"'}[box.state]
    settings = box.write(
        "monitrc", f"set daemon 60\nset httpd port {box.port} address {HOST} allow {allowed}"
    )
    settings.chmod(0o600)
    files = ["-c", settings, "-p", box.folder / "pid", "-s", box.folder / "state"]
    box.start("monit", "-I", *map(str, files))
    return box.http()


def start_uwsgi(box: Sandbox) -> Address:
    port = port_behind_allow_list(box)
    options = ["--master", "--socket", "application.socket"]
    box.start("uwsgi-core", *options, "--stats", f"{HOST}:{port}", port=port)
    return box.tcp()


def start_glances(box: Sandbox) -> Address:
    # Other plug-ins ask for the public address, a cloud's metadata and the gateway.
    quiet = ["--disable-check-update", "--disable-autodiscover", "--disable-plugin", "all"]
    quiet += ["--enable-plugin", "system,cpu,mem,processcount,processlist"]
    settings = box.write("glances.conf", "[outputs]\nurl_prefix=/glances/")
    if not box.exposed:
        saving = f"""
            from glances.password import GlancesPassword

            store = GlancesPassword()
            store.save_password(store.hash_password(store.get_hash("{PASSWORD}")))
        """
        box.run("python", box.write("save_password.py", saving))
    login = [] if box.exposed else ["-u", "glances", "--password"]
    box.start("glances", "-w", "-C", settings, "-B", HOST, "-p", box.port, *quiet, *login)
    return box.http("/glances")


SUPERVISOR = Product(
    "Supervisor",
    PyPI("supervisor==4.3.0"),
    start_supervisor,
    [
        Instance("exposed", fires=["supervisor-open"], secures=["supervisor-default-login"]),
        Instance("sample login", fires=["supervisor-default-login"]),
        Instance("secured"),
    ],
)
MONIT = Product(
    "Monit",
    Debian("monit", version="5.33.0"),
    start_monit,
    [
        Instance("exposed", fires={"monit-open": "release=5.33.0"}, secures=["monit-default-login"]),
        Instance("sample login", fires={"monit-default-login": "release=5.33.0"}),
        Instance("secured"),
    ],
)
UWSGI = Product(
    "uWSGI",
    Debian("uwsgi-core", version="2.0.21"),
    start_uwsgi,
    [Instance("exposed", fires={"uwsgi-stats-open": "release=2.0.21"}), Instance("secured")],
    needs=[HAPROXY],
)
GLANCES = Product(
    "Glances",
    PyPI("glances[web]==4.5.8"),
    start_glances,
    [Instance("exposed", fires=["glances-open"]), Instance("secured")],
)
