import json

from lab import (
    HOST,
    Address,
    Conda,
    Instance,
    Product,
    Sandbox,
)
from lab.products import docker_engine


def start(box: Sandbox) -> Address:
    """A kubelet with no cluster and no pods, over a containerd of its own."""
    runtime = box.folder / "containerd.sock"
    box.write("containerd.toml", f'version = 2\nroot = "{box.folder}/images"\n[grpc]\naddress = "{runtime}"')
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": HOST,
        "port": box.port,
        "healthzPort": 0,
        "authentication": {"anonymous": {"enabled": box.exposed}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{runtime}",
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
    }
    box.write("kubelet.json", json.dumps(settings))
    box.run("cp", box.root / "bin/kubelet", docker_engine.DOCKER.source.root / "usr/bin/containerd", ".")
    # It is root only in a namespace of its own, with empty folders in place of the system's.
    script = """
        for folder in /run /var /etc /usr/libexec; do mount -t tmpfs none $folder || exit; done
        echo root:x:0:0::/:/bin/false > /etc/passwd
        ./containerd --config containerd.toml &
        until test -S containerd.sock; do sleep 0.1; done
        exec ./kubelet --config kubelet.json
    """
    box.start("unshare", "--map-root-user", "--mount", "sh", "-c", script)
    return box.https()


KUBELET = Product(
    "kubelet",
    Conda("kubernetes-node=1.34.3"),
    start,
    [Instance("exposed", fires=["kubelet-pods-open"]), Instance("secured")],
    needs=[docker_engine.DOCKER.source],
)
