from lab import HOST, PASSWORD, Address, Instance, Product, PyPI, Sandbox


def start(box: Sandbox) -> Address:
    variables = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD}
    if box.state == "secured":
        settings = f"""
            [mlflow]
            default_permission = READ
            database_uri = sqlite:///users.db
            admin_username = admin
            admin_password = {PASSWORD}
        """
        variables["MLFLOW_AUTH_CONFIG_PATH"] = str(box.write("users.ini", settings))
    login = [] if box.state == "exposed" else ["--app-name", "basic-auth"]
    box.start("mlflow", "server", "--host", HOST, "--port", box.port, "--workers", 1, *login, env=variables)
    box.wait_until(lambda: box.http().get("/health").status == 200)
    return box.http()


MLFLOW = Product(
    "MLflow",
    PyPI("mlflow[auth]==2.22.0", "sqlalchemy==2.0.41"),
    start,
    [
        # Its user interface has a GraphQL endpoint.
        Instance(
            "exposed", fires=["mlflow-open"], secures=["mlflow-default-login"], also=["graphql-introspection"]
        ),
        Instance("default login", fires=["mlflow-default-login"]),
        Instance("secured"),
    ],
)
