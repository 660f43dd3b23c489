import json

from lab import (
    HOST,
    PASSWORD,
    Address,
    Conda,
    Instance,
    Product,
    Sandbox,
)

_ROOT = "minioadmin"


def start_minio(box: Sandbox, s3_port: int, console_port: int, password: str) -> None:
    variables = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off"}
    if password != _ROOT:
        variables |= {"MINIO_ROOT_USER": _ROOT, "MINIO_ROOT_PASSWORD": password}
    addresses = [f"--address={HOST}:{s3_port}", f"--console-address={HOST}:{console_port}"]
    box.start("minio", "server", *addresses, "data", env=variables, port=console_port)
    box.wait_until(lambda: Address("http", s3_port).get("/minio/health/cluster").status == 200)


def start_console(box: Sandbox) -> Address:
    start_minio(box, box.free_port(), box.port, _ROOT if box.exposed else PASSWORD)
    return box.http()


def start_bucket(box: Sandbox) -> Address:
    start_minio(box, box.port, box.free_port(), PASSWORD)
    bucket = f"http://{HOST}:{box.port}/assets"
    put = ["curl", "--fail-with-body", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]
    put += ["--user", f"{_ROOT}:{PASSWORD}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    box.run(*put, bucket)
    if box.exposed:
        grant = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:ListBucket",
            "Resource": "arn:aws:s3:::assets",
        }
        box.run(
            *put, f"{bucket}?policy=", "--data", json.dumps({"Version": "2012-10-17", "Statement": [grant]})
        )
    return box.http("/assets")


MINIO = Product(
    "MinIO",
    Conda("minio-server=2025.01.20.14.49.07"),
    start_console,
    [
        Instance("default login", fires=["minio-default-login"]),
        Instance("own login", secures=["minio-default-login"]),
        Instance("public bucket", fires={"bucket-listing": "bucket=assets"}, start=start_bucket),
        Instance("private bucket", secures=["bucket-listing"], start=start_bucket),
    ],
)
