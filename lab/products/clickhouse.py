from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"""
        <yandex>
            <logger><console>1</console><level>warning</level></logger>
            <listen_host>{HOST}</listen_host><http_port>{box.port}</http_port>
            <path>{box.folder}/data/</path><mark_cache_size>5368709120</mark_cache_size>
            <users_config>users.xml</users_config>
        </yandex>
    """
    users = f"""
        <yandex>
            <profiles><default/></profiles><quotas><default/></quotas>
            <users><default>
                <password>{"" if box.exposed else PASSWORD}</password><networks><ip>::/0</ip></networks>
                <profile>default</profile><quota>default</quota>
            </default></users>
        </yandex>
    """
    box.write("users.xml", users)
    box.start("clickhouse-server", f"--config-file={box.write('config.xml', settings)}")
    return box.http()


CLICKHOUSE = Product(
    "ClickHouse",
    Debian("clickhouse-server", "clickhouse-common", version="18.16.1"),
    start,
    [Instance("exposed", fires=["clickhouse-open"]), Instance("secured")],
)
