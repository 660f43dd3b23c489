from lab import HOST, PASSWORD, Address, Conda, Debian, Instance, Product, Sandbox


def start_mariadb(box: Sandbox) -> Address:
    files = ["--no-defaults", f"--basedir={box.root}/usr", f"--datadir={box.folder}/data"]
    files += ["--innodb-log-file-size=4M", "--skip-name-resolve"]
    box.run("mariadb-install-db", *files, "--auth-root-authentication-method=normal", "--skip-test-db")
    box.start("mariadbd", *files, *_server_options(box))
    return box.tcp()


def start_mysql(box: Sandbox) -> Address:
    files = ["--no-defaults", f"--datadir={box.folder}/data", "--skip-name-resolve"]
    box.run("mysqld", *files, "--initialize-insecure")
    box.start("mysqld", *files, "--mysqlx=OFF", *_server_options(box))
    return box.tcp()


def _server_options(box: Sandbox) -> list[str]:
    """As in the container images, root may connect from any host."""
    account = f"CREATE USER root@'%' IDENTIFIED BY '{'' if box.exposed else PASSWORD}';"
    first_run = box.write("accounts.sql", f"DROP USER IF EXISTS root@'{HOST}', root@localhost;\n{account}")
    return [
        f"--init-file={first_run}",
        f"--bind-address={HOST}",
        f"--port={box.port}",
        f"--socket={box.folder}/socket",
    ]


MARIADB = Product(
    "MariaDB",
    Debian("mariadb-server", "mariadb-server-core", version="10.11.19"),
    start_mariadb,
    [Instance("exposed", fires={"mysql-empty-root-password": "release=10.11.19"}), Instance("secured")],
)
MYSQL = Product(
    "MySQL",
    Conda("mysql-server=9.6.0"),
    start_mysql,
    [Instance("exposed", fires={"mysql-empty-root-password": "release=9.6.0"}), Instance("secured")],
)
