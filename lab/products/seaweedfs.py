from lab import HOST, PASSWORD, Address, Conda, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    if not box.exposed:
        box.write(
            "security.toml",
            f'[jwt.filer_signing]\nkey = "{PASSWORD}"\n[jwt.filer_signing.read]\nkey = "{PASSWORD}"',
        )
    ports = [f"-{part}={box.free_port()}" for part in ("master.port", "master.port.grpc", "filer.port.grpc")]
    options = [f"-ip={HOST}", f"-ip.bind={HOST}", "-dir=.", "-master.telemetry=false", "-volume=false"]
    filer = ["-filer", f"-filer.port={box.port}", f"-filer.localSocket={box.folder}/socket"]
    box.start("weed", "server", *options, *ports, *filer)
    return box.http()


SEAWEEDFS = Product(
    "SeaweedFS",
    Conda("seaweedfs=4.18"),
    start,
    [Instance("exposed", fires=["seaweedfs-filer-open"]), Instance("secured")],
)
