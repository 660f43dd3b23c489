from lab import HOST, PASSWORD, Address, Instance, Maven, Product, Sandbox

_JAVA = ("java", "-XX:TieredStopAtLevel=1", "-Xmx512m")


def start(box: Sandbox) -> Address:
    controller = f"{HOST}:{box.free_port()}"
    protocol = "PLAINTEXT" if box.exposed else "SASL_PLAINTEXT"
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_operator="{PASSWORD}"'
    settings = f"""
        process.roles=broker,controller
        node.id=1
        log.dirs={box.folder}/data
        controller.quorum.voters=1@{controller}
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=BROKERS
        listeners=CLIENTS://{HOST}:{box.port},BROKERS://{HOST}:{box.free_port()},CONTROLLER://{controller}
        listener.security.protocol.map=CLIENTS:{protocol},BROKERS:PLAINTEXT,CONTROLLER:PLAINTEXT
        sasl.enabled.mechanisms=PLAIN
        listener.name.clients.plain.sasl.jaas.config={login};
    """
    path = box.write("server.properties", settings)
    box.run(
        *_JAVA,
        "kafka.tools.StorageTool",
        "format",
        "--cluster-id",
        "cG9saWN5cWwtbGFiLTAwMQ",
        "--config",
        path,
    )
    box.start(*_JAVA, "kafka.Kafka", path)
    return box.tcp()


KAFKA = Product(
    "Kafka",
    Maven("org.apache.kafka:kafka_2.13:4.0.1"),
    start,
    [Instance("exposed", fires=["kafka-open"]), Instance("secured")],
)
