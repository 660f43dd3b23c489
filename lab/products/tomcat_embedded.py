from lab import HOST, Address, Instance, Maven, Product, Sandbox


def start(box: Sandbox) -> Address:
    program = f"""
        import org.apache.catalina.startup.Tomcat;
        import org.apache.catalina.valves.ErrorReportValve;

        public class Server {{
            public static void main(String[] arguments) throws Exception {{
                Tomcat tomcat = new Tomcat();
                tomcat.setPort({box.port});
                tomcat.getConnector().setProperty("address", "{HOST}");
                tomcat.addContext("/shop", null);
                ErrorReportValve errorPages = new ErrorReportValve();
                errorPages.setShowServerInfo({str(box.exposed).lower()});
                tomcat.getHost().getPipeline().addValve(errorPages);
                tomcat.start();
                tomcat.getServer().await();
            }}
        }}
    """
    box.start("java", "-XX:TieredStopAtLevel=1", box.write("Server.java", program))
    return box.http("/shop")


TOMCAT = Product(
    "embedded Tomcat",
    Maven("org.apache.tomcat.embed:tomcat-embed-core:10.1.34"),
    start,
    [Instance("exposed", fires={"tomcat-version": "release=10.1.34"}), Instance("secured")],
)
