"""Vulnerable and patched releases of Node.js servers."""

from lab import HOST, PASSWORD, Address, Instance, Npm, Product, Sandbox


def start_vite(box: Sandbox) -> Address:
    box.write("index.html", "<h1>Shop</h1>")
    box.start("vite", "--host", HOST, "--port", box.port, "--strictPort", "--base", "/shop/")
    return box.http("/shop")


CORS, RAW, INLINE = "CVE-2025-24010", "CVE-2025-30208", "CVE-2025-31125"
# Patched or not, it is a development server.
IS_VITE = ["vite-dev-server"]
VITE = Product(
    "older Vite",
    Npm("vite@6.2.2"),
    start_vite,
    [
        Instance("open to any origin", source=Npm("vite@6.0.8"), fires=[CORS, RAW, INLINE], also=IS_VITE),
        Instance(
            "origins patched", source=Npm("vite@6.0.9"), fires=[RAW, INLINE], secures=[CORS], also=IS_VITE
        ),
        Instance("vulnerable", fires=[RAW, INLINE], also=IS_VITE),
        Instance("half patched", source=Npm("vite@6.2.3"), fires=[INLINE], secures=[RAW], also=IS_VITE),
        Instance("patched", source=Npm("vite@6.2.4"), also=IS_VITE),
    ],
)


def start_script(box: Sandbox, script: str) -> Address:
    box.write("public/index.html", "<h1>Shop</h1>")
    box.start("node", box.write("server.js", script))
    return box.http()


def start_serve_static(box: Sandbox) -> Address:
    script = f'require("express")().use(require("serve-static")("public")).listen({box.port}, "{HOST}");'
    return start_script(box, script)


SERVE_STATIC = Product(
    "serve-static",
    Npm("serve-static@1.7.1", "express@4.21.2"),
    start_serve_static,
    [
        Instance("vulnerable", fires=["CVE-2015-1164"]),
        Instance("patched", source=Npm("serve-static@1.7.2", "express@4.21.2")),
    ],
)


def start_fastify(box: Sandbox) -> Address:
    script = f"""
        require("fastify")()
            .register(require("fastify-static"), {{ root: __dirname + "/public", redirect: true }})
            .listen({box.port}, "{HOST}");
    """
    return start_script(box, script)


FASTIFY = Product(
    "fastify-static",
    Npm("fastify-static@4.2.3", "fastify@3.29.5"),
    start_fastify,
    [
        Instance("vulnerable", fires=["CVE-2021-22963"]),
        Instance("patched", source=Npm("fastify-static@4.2.4", "fastify@3.29.5")),
    ],
)

COMPILER = 'require("webpack")({ mode: "development" })'


def start_webpack(box: Sandbox, script: str) -> Address:
    box.write("src/index.js", 'document.title = "Shop";')
    site = start_script(box, script)
    box.wait_until(lambda: site.get("/main.js", {"Host": "localhost"}).status == 200)
    return site


def start_middleware(box: Sandbox) -> Address:
    script = f"""
        const options = {{ writeToDisk: true, publicPath: "/" }};
        const middleware = require("webpack-dev-middleware")({COMPILER}, options);
        require("express")().use(middleware).listen({box.port}, "{HOST}");
    """
    return start_webpack(box, script)


def middleware(version: str) -> Npm:
    return Npm(f"webpack-dev-middleware@{version}", "webpack@5.98.0", "express@4.21.2")


MIDDLEWARE = Product(
    "webpack-dev-middleware",
    middleware("7.0.0"),
    start_middleware,
    [Instance("vulnerable", fires=["CVE-2024-29180"]), Instance("patched", source=middleware("7.1.0"))],
)


def start_dev_server(box: Sandbox) -> Address:
    script = f"""
        const Server = require("webpack-dev-server");
        new Server({{ host: "{HOST}", port: {box.port}, client: false, hot: false }}, {COMPILER}).start();
    """
    return start_webpack(box, script)


DEV_SERVER = Product(
    "older webpack-dev-server",
    Npm("webpack-dev-server@5.2.0", "webpack@5.98.0"),
    start_dev_server,
    [
        # Patched or not, it is a development server.
        Instance("vulnerable", fires=["CVE-2025-30359"], also=["webpack-dev-server"]),
        Instance(
            "patched", source=Npm("webpack-dev-server@5.2.1", "webpack@5.98.0"), also=["webpack-dev-server"]
        ),
    ],
)


def start_next(box: Sandbox) -> Address:
    guard = """
        import { NextResponse } from "next/server";

        export const config = { matcher: "/admin" };
        export const middleware = (request) => NextResponse.redirect(new URL("/shop/login", request.url));
    """
    box.write("middleware.js", guard)
    box.write("pages/admin.js", "export default function Admin() { return <h1>Orders</h1>; }")
    box.write("next.config.js", 'module.exports = { basePath: "/shop" };')
    (box.folder / "node_modules").symlink_to(box.root / "node_modules")
    quiet = {"NEXT_TELEMETRY_DISABLED": "1"}
    box.run("next", "build", "--no-lint", env=quiet)
    box.start("next", "start", "--hostname", HOST, "--port", box.port, env=quiet)
    site = box.http("/shop")
    box.wait_until(lambda: site.get("/admin").status == 307)
    return site


def next_js(version: str) -> Npm:
    return Npm(f"next@{version}", "react@18.3.1", "react-dom@18.3.1")


NEXT = Product(
    "Next.js",
    next_js("14.2.24"),
    start_next,
    [
        Instance("vulnerable", fires={"CVE-2025-29927": "path=/admin"}),
        Instance("patched", source=next_js("14.2.25")),
    ],
)


def start_node_red(box: Sandbox) -> Address:
    settings = f"""
        module.exports = {{
            uiHost: "{HOST}",
            uiPort: {box.port},
            httpRoot: "/flows",
            adminAuth: {{ type: "credentials", users: [] }},
            credentialSecret: "{PASSWORD}",
        }};
    """
    box.start("node-red", "--userDir", box.folder, "--settings", box.write("settings.js", settings))
    return box.http("/flows")


NODE_RED = Product(
    "Node-RED dashboard",
    Npm("node-red-dashboard@2.26.1", "node-red@1.2.9"),
    start_node_red,
    [
        Instance("vulnerable", fires={"CVE-2021-3223": "release=2.26.1"}),
        Instance("patched", source=Npm("node-red-dashboard@2.26.2", "node-red@1.2.9")),
    ],
)
