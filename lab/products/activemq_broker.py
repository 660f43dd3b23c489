from lab import HOST, PASSWORD, Address, Instance, Maven, Product, Sandbox


def start(box: Sandbox) -> Address:
    users = f'java.util.List.of(new AuthenticationUser("operator", "{PASSWORD}", "users"))'
    login = "" if box.exposed else f"new SimpleAuthenticationPlugin({users})"
    program = f"""
        import org.apache.activemq.broker.*;
        import org.apache.activemq.security.*;

        public class Server {{
            public static void main(String[] arguments) throws Exception {{
                BrokerService broker = new BrokerService();
                broker.setPersistent(false);
                broker.setUseJmx(false);
                broker.setPlugins(new BrokerPlugin[] {{ {login} }});
                broker.addConnector("stomp://{HOST}:{box.port}");
                broker.start();
                System.out.println("started");
                broker.waitUntilStopped();
            }}
        }}
    """
    box.start("java", "-XX:TieredStopAtLevel=1", box.write("Server.java", program))
    box.wait_until(lambda: "started" in box.last_output())
    return box.tcp()


_PARTS = [f"org.apache.activemq:activemq-{part}:6.1.8" for part in ("broker", "stomp", "jaas")]
ACTIVEMQ = Product(
    "ActiveMQ broker",
    Maven(*_PARTS),
    start,
    [Instance("exposed", fires={"stomp-anonymous": "server=ActiveMQ/6.1.8"}), Instance("secured")],
)
