from lab import HOST, Address, Instance, Maven, Product, Sandbox

APPLICATION = """
    package shop;

    import org.springframework.boot.actuate.web.exchanges.InMemoryHttpExchangeRepository;

    @org.springframework.boot.autoconfigure.EnableAutoConfiguration
    public class Shop {
        public static void main(String[] arguments) {
            Class<?>[] sources = {Shop.class, InMemoryHttpExchangeRepository.class};
            org.springframework.boot.SpringApplication.run(sources, arguments);
        }
    }
"""
SPRING_SECURITY = [
    "org.springframework.boot.autoconfigure.security.servlet.SecurityAutoConfiguration",
    "org.springframework.boot.actuate.autoconfigure.security.servlet.ManagementWebSecurityAutoConfiguration",
]


def start(box: Sandbox) -> Address:
    settings = f"""
        server.address={HOST}
        server.port={box.port}
        server.servlet.context-path=/shop
        management.endpoints.web.exposure.include=*
        management.endpoint.heapdump.access=unrestricted
        spring.h2.console.enabled=true
        spring.h2.console.settings.web-allow-others=true
        spring.autoconfigure.exclude={",".join(SPRING_SECURITY) if box.exposed else ""}
    """
    box.write("application.properties", settings)
    box.start("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", box.write("Shop.java", APPLICATION))
    box.wait_until(lambda: box.http("/shop").get("/actuator/health").status == 200)
    return box.http("/shop")


RULES = [f"spring-actuator-{name}" for name in ("env", "heapdump", "internals", "requests")]
STARTER = "org.springframework.boot:spring-boot-starter"
SPRING_BOOT = Product(
    "Spring Boot",
    Maven(*(f"{STARTER}-{name}:3.5.16" for name in ("actuator", "web", "security"))),
    start,
    [Instance("exposed", fires=[*RULES, "h2-console"]), Instance("secured")],
    needs=[Maven("com.h2database:h2:2.3.232")],
)
