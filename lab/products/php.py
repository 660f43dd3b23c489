from lab import HOST, Address, Debian, Instance, Product, Sandbox

HARDENING = ["expose_php=Off", "session.cookie_httponly=1", "disable_functions=phpinfo"]


def start(box: Sandbox) -> Address:
    box.write("site/shop/index.php", "<?php session_start(); echo 'Welcome';")
    box.write("site/shop/info.php", "<?php phpinfo();")
    settings = [f"session.save_path={box.folder}", *([] if box.exposed else HARDENING)]
    box.start("php8.2", "-n", *(f"-d{each}" for each in settings), "-t", "site", "-S", f"{HOST}:{box.port}")
    return box.http("/shop")


EVIDENCE = {
    "php-version": "release=8.2.37",
    "phpinfo-page": "path=/info.php release=8.2.37",
    "session-cookie-httponly": "cookie=PHPSESSID",
}
PHP = Product(
    "PHP",
    Debian("php8.2-cli", version="8.2.37"),
    start,
    [Instance("exposed", fires=EVIDENCE), Instance("secured")],
)
