from lab import HOST, PASSWORD, Address, Conda, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    key = [] if box.exposed else [f"--master-key={PASSWORD}"]
    box.start("meilisearch", "--no-analytics", f"--http-addr={HOST}:{box.port}", *key)
    return box.http()


MEILISEARCH = Product(
    "Meilisearch",
    Conda("meilisearch=1.5.1"),
    start,
    [Instance("exposed", fires=["meilisearch-open"]), Instance("secured")],
)
