from lab import HOST, Address, Debian, Instance, Product, Sandbox
from lab.gateways import HAPROXY, port_behind_allow_list


def start_beanstalkd(box: Sandbox) -> Address:
    port = port_behind_allow_list(box)
    box.start("beanstalkd", "-l", HOST, "-p", port, port=port)
    return box.tcp()


def start_gearman(box: Sandbox) -> Address:
    port = port_behind_allow_list(box)
    box.start("gearmand", f"--listen={HOST}", f"--port={port}", "--log-file=stderr", port=port)
    return box.tcp()


BEANSTALKD = Product(
    "beanstalkd",
    Debian("beanstalkd", version="1.12"),
    start_beanstalkd,
    [Instance("exposed", fires={"beanstalkd-open": "release=1.12"}), Instance("behind an allow list")],
    needs=[HAPROXY],
)
GEARMAN = Product(
    "Gearman",
    Debian("gearman-job-server", version="1.1.20"),
    start_gearman,
    [Instance("exposed", fires=["gearman-open"]), Instance("behind an allow list")],
    needs=[HAPROXY],
)
