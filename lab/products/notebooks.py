from lab import HOST, PASSWORD, Address, Instance, Product, PyPI, Sandbox


def start_jupyter(box: Sandbox) -> Address:
    if box.state != "no kernel":
        kernel = '{"argv": ["python"], "display_name": "Python 3", "language": "python"}'
        box.write(".local/share/jupyter/kernels/python3/kernel.json", kernel)
    options = [f"--ip={HOST}", f"--port={box.port}", "--ServerApp.base_url=/notebooks"]
    options += ["--ServerApp.allow_remote_access=True"]
    box.start("jupyter-server", *options, f"--IdentityProvider.token={'' if box.exposed else PASSWORD}")
    return box.http("/notebooks")


def start_marimo(box: Sandbox) -> Address:
    login = ["--no-token"] if box.exposed else ["--token-password", PASSWORD]
    place = ["--host", HOST, "--port", str(box.port), "--base-url", "/notebooks"]
    box.start("marimo", "edit", "--headless", "--skip-update-check", *place, *login)
    return box.http("/notebooks")


JUPYTER = Product(
    "Jupyter Server",
    PyPI("jupyter-server==2.21.1"),
    start_jupyter,
    [
        Instance("exposed", fires=["jupyter-open"]),
        Instance("no kernel", fires=["jupyter-open"]),
        Instance("secured"),
    ],
)
MARIMO = Product(
    "marimo",
    PyPI("marimo==0.25.2"),
    start_marimo,
    [Instance("exposed", fires={"marimo-open": "release=0.25.2"}), Instance("secured")],
)
