import json
from base64 import b64encode
from hashlib import sha256

from lab import (
    HOST,
    PASSWORD,
    Address,
    Instance,
    Maven,
    Product,
    Sandbox,
)


def start(box: Sandbox) -> Address:
    """Maven has Solr's libraries and not its start script, so this does what Solr's web.xml does."""
    program = f"""
        import org.apache.solr.servlet.*;
        import org.eclipse.jetty.server.Server;
        import org.eclipse.jetty.servlet.ServletContextHandler;

        public class Solr {{
            public static void main(String[] arguments) throws Exception {{
                Server server = new Server(new java.net.InetSocketAddress("{HOST}", {box.port}));
                ServletContextHandler context = new ServletContextHandler(server, "/solr");
                context.addEventListener(new CoreContainerProvider());
                context.addFilter(SolrDispatchFilter.class, "/*", null);
                server.start();
            }}
        }}
    """
    box.write("solr.xml", "<solr/>")
    if not box.exposed:
        login = {
            "class": "solr.BasicAuthPlugin",
            "blockUnknown": True,
            "credentials": {"operator": _stored(PASSWORD)},
        }
        box.write("security.json", json.dumps({"authentication": login}))
    folders = [f"-Dsolr.{name}={box.folder}" for name in ("solr.home", "install.dir", "log.dir")]
    box.start("java", "-XX:TieredStopAtLevel=1", *folders, box.write("Solr.java", program))
    site = box.http()
    box.wait_until(lambda: site.get("/solr/admin/cores").status)
    return site


def _stored(password: str, salt: bytes = b"lab") -> str:
    digest = sha256(sha256(salt + password.encode()).digest()).digest()
    return f"{b64encode(digest).decode()} {b64encode(salt).decode()}"


_JETTY = [f"org.eclipse.jetty:jetty-{part}:10.0.22" for part in ("server", "servlet")]
SOLR = Product(
    "Solr",
    Maven("org.apache.solr:solr-core:9.8.1", *_JETTY),
    start,
    [Instance("exposed", fires={"solr-open": "release=9.8.1"}), Instance("secured")],
)
