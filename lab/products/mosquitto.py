from lab import HOST, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"listener {box.port} {HOST}\nallow_anonymous {str(box.exposed).lower()}"
    box.start("mosquitto", "-c", box.write("mosquitto.conf", settings))
    return box.tcp()


MOSQUITTO = Product(
    "Mosquitto",
    Debian("mosquitto", version="2.0.11"),
    start,
    [Instance("exposed", fires=["mqtt-anonymous"]), Instance("secured")],
)
