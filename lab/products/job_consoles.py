"""Schedulers and consoles of Python's job runners."""

from lab import HOST, PASSWORD, Address, Instance, Product, PyPI, Sandbox
from lab.gateways import port_behind_login
from lab.web_server import NGINX

LOCUST_USER = """
from locust import User, events, task

class Idle(User):
    @task
    def rest(self): ...
"""
LOCUST_LOGIN = f"""
@events.init.add_listener
def require_login(environment, **_):
    environment.web_ui.app.secret_key = "{PASSWORD}"
    environment.web_ui.login_manager.user_loader(lambda name: None)
"""


def start_flower(box: Sandbox) -> Address:
    options = [f"--address={HOST}", f"--port={box.port}", "--url-prefix=flower"]
    login = [] if box.exposed else [f"--basic-auth=operator:{PASSWORD}"]
    box.start("celery", "--broker=memory://", "flower", *options, *login)
    return box.http("/flower")


def start_luigi(box: Sandbox) -> Address:
    port = port_behind_login(box)
    box.start("luigid", "--address", HOST, "--port", port, "--state-path", "state", port=port)
    return box.http()


def start_locust(box: Sandbox) -> Address:
    box.write("locustfile.py", LOCUST_USER + ("" if box.exposed else LOCUST_LOGIN))
    login = [] if box.exposed else ["--web-login"]
    box.start("locust", "--web-host", HOST, "--web-port", box.port, "--web-base-path", "/load", *login)
    return box.http("/load")


def run_dask(box: Sandbox, port: int, dashboard: int, *options: str) -> None:
    places = ["--host", HOST, "--port", str(port), "--dashboard-address", f"{HOST}:{dashboard}"]
    box.start("dask", "scheduler", *places, *options, port=port)


def start_dask_scheduler(box: Sandbox) -> Address:
    if box.exposed:
        run_dask(box, box.port, box.free_port())
    else:
        certificate, key = box.certificate()
        tls = [f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"]
        run_dask(box, box.port, box.free_port(), *tls)
    return box.tcp()


def start_dask_dashboard(box: Sandbox) -> Address:
    run_dask(box, box.free_port(), port_behind_login(box))
    return box.http()


FLOWER = Product(
    "Flower",
    PyPI("flower==2.2.0"),
    start_flower,
    [
        Instance("exposed", fires=["flower-open"]),
        Instance("older release", fires=["flower-open"], source=PyPI("flower==1.2.0")),
        Instance("secured"),
    ],
)
LUIGI = Product(
    "Luigi",
    PyPI("luigi==3.8.1"),
    start_luigi,
    [Instance("exposed", fires=["luigi-open"]), Instance("secured")],
    needs=[NGINX],
)
LOCUST = Product(
    "Locust",
    PyPI("locust==2.47.0"),
    start_locust,
    [Instance("exposed", fires=["locust-open"]), Instance("secured")],
)
DASK = Product(
    "Dask",
    PyPI("distributed==2026.8.0"),
    start_dask_scheduler,
    [
        Instance("exposed", fires=["dask-scheduler-open"]),
        Instance("secured", secures=["dask-scheduler-open"]),
        Instance("dashboard exposed", fires=["dask-dashboard-open"], start=start_dask_dashboard),
        Instance("dashboard secured", secures=["dask-dashboard-open"], start=start_dask_dashboard),
    ],
    needs=[NGINX],
)
