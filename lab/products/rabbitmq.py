from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start_broker(box: Sandbox, amqp_port: int, management_port: int) -> None:
    settings = f"""
        listeners.tcp.1 = {HOST}:{amqp_port}
        management.tcp.ip = {HOST}
        management.tcp.port = {management_port}
        management.path_prefix = /queues
        loopback_users = none
        {"" if box.exposed else f"default_pass = {PASSWORD}"}
    """
    variables = {
        "RABBITMQ_CONFIG_FILE": str(box.write("rabbitmq.conf", settings)),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(box.write("plugins", "[rabbitmq_management].")),
        "RABBITMQ_MNESIA_BASE": str(box.folder),
        "RABBITMQ_LOG_BASE": str(box.folder),
        "RABBITMQ_NODENAME": f"lab{box.port}@localhost",
        "RABBITMQ_DIST_PORT": str(box.free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 -kernel inet_dist_use_interface {127,0,0,1}",
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": str(box.free_port()),
    }
    box.start("/usr/lib/rabbitmq/bin/rabbitmq-server", env=variables, port=amqp_port)


def start_management(box: Sandbox) -> Address:
    start_broker(box, box.free_port(), box.port)
    return box.http("/queues")


def start_amqp(box: Sandbox) -> Address:
    start_broker(box, box.port, box.free_port())
    return box.tcp()


RABBITMQ = Product(
    "RabbitMQ",
    Debian("rabbitmq-server", "erlang-base", version="3.10.8", overlay=True),
    start_management,
    [
        Instance("default login", fires=["rabbitmq-default-login"]),
        Instance("own login", secures=["rabbitmq-default-login"]),
        Instance("default login on AMQP", fires=["amqp-default-login"], start=start_amqp),
        Instance("own login on AMQP", secures=["amqp-default-login"], start=start_amqp),
    ],
)
