from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start_vsftpd(box: Sandbox) -> Address:
    settings = f"""
        listen=YES
        listen_address={HOST}
        listen_port={box.port}
        run_as_launching_user=YES
        seccomp_sandbox=NO
        local_enable=YES
        anonymous_enable={"YES" if box.exposed else "NO"}
        anon_root={box.folder}
    """
    box.start("vsftpd", box.write("vsftpd.conf", settings))
    return box.tcp()


def start_rsync(box: Sandbox) -> Address:
    settings = f"""
        use chroot = no
        reverse lookup = no
        log file = {box.folder}/log
        secrets file = {box.write("secrets", f"operator:{PASSWORD}")}
        [backup]
        path = {box.folder}
        {"" if box.exposed else "auth users = operator"}
    """
    options = [f"--address={HOST}", f"--port={box.port}", f"--config={box.write('rsyncd.conf', settings)}"]
    box.start("rsync", "--daemon", "--no-detach", *options)
    return box.tcp()


def start_samba(box: Sandbox) -> Address:
    places = (
        "private dir",
        "lock directory",
        "state directory",
        "cache directory",
        "pid directory",
        "ncalrpc dir",
    )
    settings = [
        "[global]",
        f"interfaces = {HOST}",
        "bind interfaces only = yes",
        f"smb ports = {box.port}",
        "load printers = no",
        "server min protocol = NT1" if box.exposed else "server signing = mandatory",
        *(f"{place} = {box.folder}/{place.split()[0]}" for place in places),
    ]
    (box.folder / "private").mkdir()
    options = ["--foreground", "--no-process-group", "--debug-stdout", f"--log-basename={box.folder}"]
    box.start("smbd", *options, "-s", box.write("smb.conf", "\n".join(settings)))
    return box.tcp()


def start_rclone(box: Sandbox) -> Address:
    login = ["--rc-user=operator", f"--rc-pass={PASSWORD}"]
    options = {"exposed": ["--rc-no-auth"], "with no options": [], "secured": login}[box.state]
    box.start("rclone", "rcd", f"--rc-addr={HOST}:{box.port}", *options)
    return box.http()


VSFTPD = Product(
    "vsftpd",
    Debian("vsftpd", version="3.0.3"),
    start_vsftpd,
    [Instance("exposed", fires=["ftp-anonymous"]), Instance("secured")],
)
RSYNC = Product(
    "rsync",
    Debian("rsync", version="3.2.7"),
    start_rsync,
    [Instance("exposed", fires={"rsync-open-module": "module=backup"}), Instance("secured")],
)
SAMBA = Product(
    "Samba",
    Debian("samba", version="4.17.12", overlay=True),
    start_samba,
    [Instance("exposed", fires=["smb1-enabled", "smb-signing-optional"]), Instance("secured")],
)
RCLONE = Product(
    "rclone",
    Debian("rclone", version="1.60.1"),
    start_rclone,
    [
        Instance("exposed", fires={"rclone-rc-open": "release=1.60.1"}),
        Instance("with no options"),
        Instance("secured"),
    ],
)
