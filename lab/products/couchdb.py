from lab import HOST, PASSWORD, Address, Conda, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"""
        [couchdb]
        single_node = true
        database_dir = {box.folder}/data
        view_index_dir = {box.folder}/data
        [chttpd]
        bind_address = {HOST}
        port = {box.port}
        admin_only_all_dbs = {str(not box.exposed).lower()}
        [admins]
        operator = {PASSWORD}
    """
    defaults = next(box.root.rglob("default.ini"))
    variables = {
        "COUCHDB_INI_FILES": f"{defaults} {box.write('local.ini', settings)}",
        # With no node name, Erlang starts no port mapper.
        "COUCHDB_ARGS_FILE": str(box.write("vm.args", "+Bd -noinput +S 1 +sbwt none")),
    }
    box.start(defaults.parent.parent / "bin/couchdb", env=variables)
    site = box.http()
    box.wait_until(lambda: site.get("/_up").status == 200)
    return site


COUCHDB = Product(
    "CouchDB",
    Conda("couchdb=3.3.1"),
    start,
    [Instance("exposed", fires={"couchdb-open": "release=3.3.1"}), Instance("secured")],
)
