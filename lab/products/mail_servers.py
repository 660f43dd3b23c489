from lab import HOST, HOST_NAME, Address, Debian, Instance, Product, Sandbox


def start_exim(box: Sandbox) -> Address:
    # Exim needs the account for which Debian built it. nss_wrapper gives that name to whoever runs it.
    user, group = box.run("id", "-u").strip(), box.run("id", "-g").strip()
    accounts = {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": str(
            box.write("passwd", f"root:x:0:0::/:/bin/false\nDebian-exim:x:{user}:{group}::/:/bin/false")
        ),
        "NSS_WRAPPER_GROUP": str(box.write("group", f"Debian-exim:x:{group}:")),
    }
    settings = f"""
        primary_hostname = {HOST_NAME}
        spool_directory = {box.folder}/spool
        log_file_path = {box.folder}/%s.log
        keep_environment = ^NSS_WRAPPER_
        tls_advertise_hosts =
        smtp_accept_max = 0
        queue_only
        acl_smtp_rcpt = {"accept" if box.exposed else "accept domains = @"}
        {"acl_smtp_vrfy = accept" if box.exposed else ""}
        begin routers
        users:
            driver = accept
            check_local_user
            verify_only
    """
    box.start(
        "exim4", "-C", box.write("exim.conf", settings), "-bdf", "-oX", f"{HOST}.{box.port}", env=accounts
    )
    return box.tcp()


EXIM = Product(
    "Exim",
    Debian("exim4-daemon-light", "libnss-wrapper", version="4.96"),
    start_exim,
    [Instance("exposed", fires=["smtp-open-relay", "smtp-user-enumeration"]), Instance("secured")],
)
