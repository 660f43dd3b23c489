from lab import HOST, HOST_NAME, Address, Debian, Instance, Product, Sandbox

MODULES = ("mpm_event", "authz_core", "autoindex", "dav", "dav_fs", "dir", "info", "status")
HANDLERS = {
    "server-status": "SetHandler server-status",
    "server-info": "SetHandler server-info",
    "dav": "Dav On",
}


def start(box: Sandbox) -> Address:
    box.write("site/intranet/dav/notes.txt")
    modules = box.root / "usr/lib/apache2/modules"
    settings = "".join(f"LoadModule {name}_module {modules}/mod_{name}.so\n" for name in MODULES)
    settings += f"""
        ServerName {HOST_NAME}
        Listen {HOST}:{box.port}
        PidFile apache.pid
        ErrorLog /dev/stderr
        DavLockDB locks
        DocumentRoot site
    """
    settings += "Options Indexes\n" if box.exposed else "Options None\nServerTokens Prod\nTraceEnable off\n"
    access = "granted" if box.exposed else "denied"
    for path, handler in HANDLERS.items():
        settings += f"<Location /intranet/{path}>\n{handler}\nRequire all {access}\n</Location>\n"
    box.start("apache2", "-DFOREGROUND", "-d", box.folder, "-f", box.write("apache.conf", settings))
    return box.http("/intranet")


EVIDENCE = {
    "apache-server-info": "",
    "apache-server-status": "release=2.4.72",
    "apache-version": "release=2.4.72",
    "directory-listing": "path=/",
    "http-trace": "",
    "webdav-listing": "path=/dav/",
}
APACHE = Product(
    "Apache",
    Debian("apache2-bin", version="2.4.72"),
    start,
    [Instance("exposed", fires=EVIDENCE), Instance("secured")],
)
