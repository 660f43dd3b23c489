"""Development servers, bundlers and frameworks of JavaScript."""

from lab import HOST, Address, Instance, Npm, Product, Sandbox
from lab.web_server import NGINX, SITE, start_nginx

SCRIPT = 'document.title = "Shop";'


def start_vite(box: Sandbox) -> Address:
    box.write("index.html", '<h1>Shop</h1><script type="module" src="/main.js"></script>')
    box.write("main.js", SCRIPT)
    if box.exposed:
        box.start("vite", "--base", "/shop/", "--host", HOST, "--port", box.port)
    else:
        box.run("vite", "build", "--base", "/shop/", "--outDir", SITE)
        start_nginx(box, "server_tokens off; try_files $uri /shop/index.html;")
    return box.http("/shop")


def start_webpack(box: Sandbox) -> Address:
    box.write("src/index.js", SCRIPT)
    if box.exposed:
        server = f"""
            const Server = require("webpack-dev-server");
            const compiler = require("webpack")({{ mode: "development" }});
            if (Server.prototype.start) new Server({{ host: "{HOST}", port: {box.port} }}, compiler).start();
            else new Server(compiler).listen({box.port}, "{HOST}");
        """
        box.start("node", box.write("serve.js", server))
        box.wait_until(lambda: box.http().get("/main.js").status != 404)
    else:
        settings = f'{{ mode: "production", output: {{ path: "{box.folder}/www" }} }}'
        box.run("node", box.write("build.js", f'require("webpack")({settings}, () => {{}});'))
        box.write("www/index.html", '<script src="/main.js"></script>')
        start_nginx(box, "server_tokens off; try_files $uri /index.html;")
    return box.http()


def start_bundled_site(box: Sandbox) -> Address:
    folder = "" if box.state == "relative address" else "/shop/"
    box.write(f"{SITE}/index.html", f'<h1>Shop</h1><script defer src="{folder}assets/main.js"></script>')
    maps = ["--sourcemap"] if box.exposed else []
    box.run("esbuild", box.write("main.js", SCRIPT), "--minify", f"--outdir={SITE}/assets", *maps)
    start_nginx(box, "server_tokens off; try_files $uri /shop/index.html;")
    return box.http("/shop")


def start_express(box: Sandbox) -> Address:
    application = f"""
        const express = require("express");
        const app = express().use(express.json());
        app.get("/shop", (request, response) => response.send("<h1>Shop</h1>"));
        app.listen({box.port}, "{HOST}");
    """
    mode = {} if box.exposed else {"NODE_ENV": "production"}
    box.start("node", box.write("app.js", application), env=mode)
    return box.http("/shop")


VITE = Product(
    "Vite",
    Npm("vite@7.1.12"),
    start_vite,
    [Instance("exposed", fires=["vite-dev-server"]), Instance("built")],
    needs=[NGINX],
)
OLDER_WEBPACK = Npm("webpack-dev-server@3.11.3", "webpack@5.101.0")
WEBPACK = Product(
    "webpack-dev-server",
    Npm("webpack-dev-server@5.2.2", "webpack@5.101.0"),
    start_webpack,
    [
        Instance("exposed", fires=["webpack-dev-server"]),
        Instance("older release", fires=["webpack-dev-server"], source=OLDER_WEBPACK),
        Instance("built"),
    ],
    needs=[NGINX],
)
ESBUILD = Product(
    "esbuild",
    Npm("esbuild@0.28.2"),
    start_bundled_site,
    [
        Instance("published", fires={"source-map": "path=/shop/assets/main.js.map"}),
        Instance("relative address", fires={"source-map": "path=assets/main.js.map"}),
        Instance("without maps"),
    ],
    needs=[NGINX],
)
EXPRESS = Product(
    "Express",
    Npm("express@5.1.0"),
    start_express,
    [Instance("exposed", fires=["express-stack-trace"]), Instance("secured")],
)
