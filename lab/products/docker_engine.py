import os

from lab import HOST, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    options = ["--iptables=false", "--ip-forward=false", "--bridge=none", "--storage-driver=vfs"]
    options += [f"--data-root={box.folder}/data", f"--config-file={box.write('daemon.json', '{}')}"]
    if box.exposed:
        options += ["--tls=false"]
    else:
        certificate, key = box.certificate()
        options += [
            "--tlsverify",
            f"--tlscacert={certificate}",
            f"--tlscert={certificate}",
            f"--tlskey={key}",
        ]
    # The daemon insists on being root. It is that only in a namespace of its own, where it has its own /run
    # and /etc, and so meets no other daemon's sockets or settings.
    script = 'mount -t tmpfs none /run && mount -t tmpfs none /etc && exec dockerd "$@"'
    # That namespace cannot read the lab's cache if it is in root's home.
    box.run("cp", "--recursive", box.root / "usr", ".")
    variables = {"PATH": f"{box.folder}/usr/sbin:{box.folder}/usr/bin:{os.defpath}"}
    own_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    box.start(*own_namespace, f"--host=tcp://{HOST}:{box.port}", *options, env=variables)
    box.wait_until(lambda: "API listen on" in box.last_output())
    return box.http() if box.exposed else box.https()


DOCKER = Product(
    "Docker Engine",
    Debian("docker.io", "containerd", "runc", version="20.10.24"),
    start,
    [Instance("exposed", fires={"docker-engine-open": "release=20.10.24"}), Instance("secured")],
)
