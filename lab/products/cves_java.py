"""Vulnerable and patched releases of Java servers."""

from lab import HOST, Address, Conda, Instance, Maven, Product, Sandbox

JAVA = ("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def write_application(box: Sandbox, servlets: str = "") -> None:
    box.write("shop/index.html", "<h1>Shop</h1>")
    box.write("shop/css/site.css", "h1 { color: teal }")
    box.write("shop/WEB-INF/web.xml", f"<web-app>{servlets}</web-app>")


def start_jetty(box: Sandbox) -> Address:
    concat = """
        <servlet>
            <servlet-name>concat</servlet-name>
            <servlet-class>org.eclipse.jetty.servlets.ConcatServlet</servlet-class>
        </servlet>
        <servlet-mapping>
            <servlet-name>concat</servlet-name>
            <url-pattern>/concat</url-pattern>
        </servlet-mapping>
    """
    write_application(box, concat)
    program = f"""
        import java.net.InetSocketAddress;
        import org.eclipse.jetty.server.Server;
        import org.eclipse.jetty.webapp.WebAppContext;

        public class Shop {{
            public static void main(String[] arguments) throws Exception {{
                Server server = new Server(new InetSocketAddress("{HOST}", {box.port}));
                WebAppContext shop = new WebAppContext("shop", "/shop");
                shop.setParentLoaderPriority(true);
                shop.setInitParameter("org.eclipse.jetty.servlet.Default.dirAllowed", "false");
                server.setHandler(shop);
                server.start();
                server.join();
            }}
        }}
    """
    box.start(*JAVA, box.write("Shop.java", program))
    site = box.http("/shop")
    box.wait_until(lambda: site.get("/").status == 200)
    return site


def jetty(version: str) -> Maven:
    return Maven(f"org.eclipse.jetty:jetty-webapp:{version}", f"org.eclipse.jetty:jetty-servlets:{version}")


DOT, CONCAT, UNICODE_DOT = "CVE-2021-28164", "CVE-2021-28169", "CVE-2021-34429"
JETTY = Product(
    "Jetty",
    jetty("9.4.38.v20210224"),
    start_jetty,
    [
        Instance("vulnerable", fires=[DOT, CONCAT, UNICODE_DOT]),
        Instance("one fix", source=jetty("9.4.39.v20210325"), fires=[CONCAT, UNICODE_DOT], secures=[DOT]),
        Instance("two fixes", source=jetty("9.4.41.v20210516"), fires=[UNICODE_DOT], secures=[CONCAT]),
        Instance("patched", source=jetty("9.4.43.v20210629")),
    ],
)


def run_tomcat(box: Sandbox, protocol: str, base: str) -> None:
    write_application(box)
    # Patched releases ask for a secret by default. Without one, only the fix itself stops the request.
    program = f"""
        import java.io.File;
        import org.apache.catalina.connector.Connector;
        import org.apache.catalina.startup.Tomcat;

        public class Shop {{
            public static void main(String[] arguments) throws Exception {{
                Connector connector = new Connector("{protocol}");
                connector.setPort({box.port});
                connector.setProperty("address", "{HOST}");
                connector.setProperty("secretRequired", "false");
                connector.setProperty("bindOnInit", "false");
                Tomcat tomcat = new Tomcat();
                tomcat.setConnector(connector);
                var shop = tomcat.addContext("{base}", new File("shop").getAbsolutePath());
                Tomcat.addServlet(shop, "default", "org.apache.catalina.servlets.DefaultServlet");
                shop.addServletMappingDecoded("/", "default");
                tomcat.start();
                tomcat.getServer().await();
            }}
        }}
    """
    box.start(*JAVA, box.write("Shop.java", program))


def start_tomcat(box: Sandbox) -> Address:
    run_tomcat(box, "HTTP/1.1", "/shop")
    return box.http("/shop")


def start_ajp(box: Sandbox) -> Address:
    run_tomcat(box, "AJP/1.3", "")
    return box.tcp()


def tomcat(version: str) -> Maven:
    return Maven(f"org.apache.tomcat.embed:tomcat-embed-core:{version}")


TOMCAT = Product(
    "Tomcat's default servlet",
    tomcat("9.0.11"),
    start_tomcat,
    [Instance("vulnerable", fires=["CVE-2018-11784"]), Instance("patched", source=tomcat("9.0.12"))],
)
AJP = Product(
    "Tomcat's AJP connector",
    tomcat("9.0.30"),
    start_ajp,
    [Instance("vulnerable", fires=["CVE-2020-1938"]), Instance("patched", source=tomcat("9.0.31"))],
)


def start_elasticsearch(box: Sandbox) -> Address:
    box.write("plugins/head/_site/index.html", "<h1>Cluster</h1>")
    # A local node opens no transport port, and looks for no others.
    box.write(
        "config/elasticsearch.yml", f"{{node.local: true, network.host: {HOST}, http.port: {box.port}}}"
    )
    box.write("config/logging.yml", "{}")
    box.start(*JAVA, f"-Des.path.home={box.folder}", "org.elasticsearch.bootstrap.Elasticsearch")
    site = box.http()
    box.wait_until(lambda: site.get("/").status == 200)
    return site


def elasticsearch(version: str) -> Maven:
    return Maven(f"org.elasticsearch:elasticsearch:{version}")


SCRIPTS, PLUGINS = "CVE-2015-1427", "CVE-2015-3337"
# These releases have no login.
OPEN = ["elasticsearch-open"]
ELASTICSEARCH = Product(
    "Elasticsearch",
    elasticsearch("1.4.2"),
    start_elasticsearch,
    [
        Instance("vulnerable", fires={SCRIPTS: "release=1.4.2", PLUGINS: "path=/_plugin/head/"}, also=OPEN),
        Instance("one fix", source=elasticsearch("1.4.3"), fires=[PLUGINS], secures=[SCRIPTS], also=OPEN),
        Instance("patched", source=elasticsearch("1.4.5"), also=OPEN),
    ],
    needs=[Conda("openjdk=8.0.472")],
)
