"""PHP's process manager, and applications that PHP's own server runs."""

from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox
from lab.gateways import port_behind_login
from lab.web_server import NGINX, start_nginx

SYMFONY_FRONT = rf"""
<?php
foreach (["FrameworkBundle", "TwigBundle", "WebProfilerBundle"] as $bundle) {{
    require "Symfony/Bundle/$bundle/autoload.php";
}}
use Symfony\Bundle;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

class Shop extends Symfony\Component\HttpKernel\Kernel {{
    use Bundle\FrameworkBundle\Kernel\MicroKernelTrait;

    public function registerBundles(): iterable {{
        yield new Bundle\FrameworkBundle\FrameworkBundle();
        yield new Bundle\TwigBundle\TwigBundle();
        if ($this->debug) yield new Bundle\WebProfilerBundle\WebProfilerBundle();
    }}
    public function getProjectDir(): string {{ return getenv("HOME"); }}
    private function configureContainer($container): void {{
        $container->extension("framework", ["secret" => "{PASSWORD}", "profiler" => $this->debug]);
    }}
    private function configureRoutes(RoutingConfigurator $routes): void {{
        foreach ($this->debug ? ["profiler", "wdt"] : [] as $name) {{
            $routes->import("@WebProfilerBundle/Resources/config/routing/$name.xml")->prefix("/_$name");
        }}
    }}
}}
(new Shop(getenv("APP_ENV"), getenv("APP_ENV") == "dev"))->handle(Request::createFromGlobals())->send();
"""


def run_fpm(box: Sandbox, port: int, setting: str) -> None:
    settings = f"""
        [global]
        error_log = {box.folder}/errors
        [www]
        listen = {HOST}:{port}
        pm = static
        pm.max_children = 8
        {setting}
    """
    box.start("php-fpm8.2", "-n", "--nodaemonize", "-y", box.write("fpm.conf", settings), port=port)


def start_fastcgi(box: Sandbox) -> Address:
    run_fpm(box, box.port, "" if box.exposed else "listen.allowed_clients = 192.0.2.1")
    return box.tcp()


def start_status_page(box: Sandbox) -> Address:
    port = box.free_port()
    run_fpm(box, port, "pm.status_path = /status")
    passing = f"""
        fastcgi_pass {HOST}:{port}; fastcgi_param REQUEST_METHOD $request_method;
        fastcgi_param SCRIPT_NAME $uri; fastcgi_param SCRIPT_FILENAME $uri; fastcgi_param QUERY_STRING $args;
    """
    limit = "" if box.exposed else "allow 192.0.2.0/24; deny all;"
    start_nginx(box, f"server_tokens off; location = /status {{ {limit} {passing} }}")
    return box.http()


def start_symfony(box: Sandbox) -> Address:
    box.write("public/shop/index.php", SYMFONY_FRONT)
    server = ["-dextension=dom", "-dextension=xml", "-dextension=tokenizer", "-dextension=ctype"]
    server += ["-dextension=mbstring", "-dexpose_php=Off", "-t", "public", "-S", f"{HOST}:{box.port}"]
    box.start("php8.2", "-n", *server, env={"APP_ENV": "dev" if box.exposed else "prod"})
    # The first request builds the container.
    box.wait_until(lambda: box.http("/shop").get("/_profiler/empty/search/results"))
    return box.http("/shop")


def start_adminer(box: Sandbox) -> Address:
    port = port_behind_login(box)
    box.write("site/shop/adminer.php", "<?php chdir('/usr/share/adminer/adminer'); require 'index.php';")
    settings = ["-dexpose_php=Off", f"-dsession.save_path={box.folder}"]
    box.start("php8.2", "-n", *settings, "-t", "site", "-S", f"{HOST}:{port}", port=port)
    return box.http("/shop")


FPM = Product(
    "PHP-FPM",
    Debian("php8.2-fpm", version="8.2.37"),
    start_fastcgi,
    [
        Instance("exposed", fires=["fastcgi-open"]),
        Instance("secured", secures=["fastcgi-open"]),
        Instance("status exposed", fires={"php-fpm-status": "pool=www"}, start=start_status_page),
        Instance("status secured", secures=["php-fpm-status"], start=start_status_page),
    ],
    needs=[NGINX],
)
SYMFONY = Product(
    "Symfony",
    Debian(
        *("php-symfony-web-profiler-bundle", "php-symfony-framework-bundle", "php-symfony-twig-bundle"),
        *("php8.2-cli", "php8.2-common", "php8.2-xml", "php8.2-mbstring"),
        version="5.4.53",
        overlay=True,
    ),
    start_symfony,
    [Instance("exposed", fires=["symfony-profiler", "symfony-debug"]), Instance("secured")],
)
ADMINER = Product(
    "Adminer",
    Debian("adminer", "php8.2-cli", "php8.2-common", version="4.8.1", overlay=True),
    start_adminer,
    [Instance("exposed", fires={"adminer-login": "path=/adminer.php release=4.8.1"}), Instance("secured")],
    needs=[NGINX],
)
