"""Programs that fetch or synchronise files, and are steered over HTTP."""

import json

from lab import BCRYPT_OF_PASSWORD, HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start_aria2(box: Sandbox) -> Address:
    secret = [] if box.exposed else [f"--rpc-secret={PASSWORD}"]
    options = ["--no-conf", "--enable-dht=false", "--disable-ipv6", "--enable-rpc"]
    box.start("aria2c", *options, f"--rpc-listen-port={box.port}", *secret)
    return box.http()


def start_transmission(box: Sandbox) -> Address:
    settings = {
        **dict.fromkeys(["dht-enabled", "lpd-enabled", "utp-enabled", "port-forwarding-enabled"], False),
        "bind-address-ipv4": HOST,
        "bind-address-ipv6": "::1",
        "peer-port": box.free_port(),
        "rpc-bind-address": HOST,
        "rpc-port": box.port,
        "rpc-username": "transmission",
        "rpc-authentication-required": not box.exposed,
        "rpc-password": PASSWORD,
    }
    box.write("settings.json", json.dumps(settings))
    box.start("transmission-daemon", "--foreground", "--config-dir", box.folder)
    return box.http()


def start_syncthing(box: Sandbox) -> Address:
    login = "" if box.exposed else f"<user>operator</user><password>{BCRYPT_OF_PASSWORD}</password>"
    calls = ["globalAnnounceEnabled", "localAnnounceEnabled", "relaysEnabled", "natEnabled"]
    settings = f"""
        <configuration version="36">
            <gui enabled="true"><address>{HOST}:{box.port}</address>{login}</gui>
            <options>
                <listenAddress>tcp://{HOST}:{box.free_port()}</listenAddress>
                {"".join(f"<{name}>false</{name}>" for name in [*calls, "crashReportingEnabled"])}
                <urAccepted>-1</urAccepted><autoUpgradeIntervalH>0</autoUpgradeIntervalH>
            </options>
        </configuration>
    """
    box.write("config.xml", settings)
    box.start("syncthing", "serve", "--home", box.folder, "--no-browser", "--no-restart", "--no-upgrade")
    return box.http()


ARIA2 = Product(
    "aria2",
    Debian("aria2", version="1.36.0"),
    start_aria2,
    [Instance("exposed", fires={"aria2-rpc-open": "release=1.36.0"}), Instance("secured")],
)
TRANSMISSION = Product(
    "Transmission",
    Debian("transmission-daemon", version="3.00"),
    start_transmission,
    [Instance("exposed", fires=["transmission-open"]), Instance("secured")],
)
SYNCTHING = Product(
    "Syncthing",
    Debian("syncthing", version="1.19.2"),
    start_syncthing,
    [Instance("exposed", fires=["syncthing-open"]), Instance("secured")],
)
