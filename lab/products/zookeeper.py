from lab import HOST, Address, Instance, Maven, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"""
        dataDir={box.folder}/data
        clientPortAddress={HOST}
        clientPort={box.port}
        maxClientCnxns=0
        admin.enableServer=false
        4lw.commands.whitelist={"*" if box.exposed else "srvr"}
    """
    server = "org.apache.zookeeper.server.ZooKeeperServerMain"
    box.start("java", "-XX:TieredStopAtLevel=1", server, box.write("zoo.cfg", settings))
    return box.tcp()


_LIBRARIES = ("io.dropwizard.metrics:metrics-core:4.1.12.1", "org.xerial.snappy:snappy-java:1.1.10.5")
ZOOKEEPER = Product(
    "ZooKeeper",
    Maven("org.apache.zookeeper:zookeeper:3.9.3", *_LIBRARIES),
    start,
    [Instance("exposed", fires={"zookeeper-commands": "release=3.9.3"}), Instance("secured")],
)
