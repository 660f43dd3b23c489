import json

from lab import (
    HOST,
    HOST_NAME,
    PASSWORD,
    Address,
    Conda,
    Instance,
    Product,
    Sandbox,
)
from lab.products import etcd

_ADMINISTRATOR = {"Authorization": f"Bearer {PASSWORD}", "Content-Type": "application/json"}


def start_api_server(box: Sandbox) -> Address:
    certificate, key = box.certificate()
    tokens = box.write("tokens.csv", f"{PASSWORD},operator,1,system:masters")
    options = [f"--etcd-servers={etcd.start_etcd(box, box.free_port())}", "--authorization-mode=RBAC"]
    options += [f"--bind-address={HOST}", f"--secure-port={box.port}", f"--token-auth-file={tokens}"]
    options += [f"--advertise-address={HOST}", "--endpoint-reconciler-type=none"]
    options += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"]
    options += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    options += [f"--service-account-issuer=https://{HOST_NAME}", "--service-cluster-ip-range=192.0.2.0/24"]
    box.start("kube-apiserver", *options)
    site = box.https()
    box.wait_until(lambda: site.get("/readyz", _ADMINISTRATOR).status == 200)
    if box.exposed:
        binding = {
            "metadata": {"name": "anonymous"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "system:anonymous"}],
        }
        bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
        site.request("POST", bindings, _ADMINISTRATOR, json.dumps(binding))
        box.wait_until(lambda: site.get("/api/v1/namespaces").status == 200)
    return site


API_SERVER = Product(
    "kube-apiserver",
    Conda("kubernetes-server=1.34.3"),
    start_api_server,
    [Instance("exposed", fires=["kubernetes-anonymous"]), Instance("secured")],
    needs=[etcd.ETCD.source],
)
