from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    programs = box.root / "usr/lib/postgresql/15/bin"
    login = [
        f"--auth={'trust' if box.exposed else 'scram-sha-256'}",
        f"--pwfile={box.write('password', PASSWORD)}",
    ]
    box.run(programs / "initdb", "--no-sync", "--username=postgres", *login, "data")
    options = ["-D", "data", "-h", HOST, "-p", str(box.port), "-k", "", "--dynamic_shared_memory_type=mmap"]
    box.start(programs / "postgres", *options, "--max_connections=300")
    box.wait_until(lambda: "ready to accept connections" in box.last_output())
    return box.tcp()


POSTGRESQL = Product(
    "PostgreSQL",
    Debian("postgresql-15", "postgresql-client-15", version="15.20"),
    start,
    [Instance("exposed", fires={"postgresql-trust": "release=15.20"}), Instance("secured")],
)
