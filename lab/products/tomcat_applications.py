"""The applications that come with Tomcat, and Jolokia, which is often added to a Java server."""

import re
import shutil

from lab import HOST, PASSWORD, Address, Instance, Maven, Product, Sandbox
from lab.web_server import NGINX, start_nginx

IDLE = "class Idle { public static void main(String[] a) throws Exception { Thread.sleep(1L << 40); } }"


def start_tomcat(box: Sandbox) -> Address:
    home = box.root / f"apache-tomcat-{box.version}"
    shutil.copytree(home / "conf", box.folder / "conf")
    for application in ["ROOT", "manager", *(["examples"] if box.exposed else [])]:
        shutil.copytree(home / "webapps" / application, box.folder / "webapps" / application)
    server = (home / "conf/server.xml").read_text().replace('port="8005"', 'port="-1"')
    box.write("conf/server.xml", re.sub('port="8080"', f'port="{box.port}" address="{HOST}"', server))
    user = f'<user username="tomcat" password="{"s3cret" if box.exposed else PASSWORD}" roles="manager-gui"/>'
    box.write("conf/tomcat-users.xml", f"<tomcat-users>{user}</tomcat-users>")
    places = {"CATALINA_HOME": home, "CATALINA_BASE": box.folder, "CATALINA_TMPDIR": box.folder}
    box.start("sh", home / "bin/catalina.sh", "run", env={**places, "JAVA_OPTS": "-XX:TieredStopAtLevel=1"})
    box.wait_until(lambda: box.http().get("/").status == 200)
    return box.http()


def start_front_server(box: Sandbox) -> Address:
    """nginx serves an application's static files straight from its folder."""
    shutil.copytree(box.root / f"apache-tomcat-{box.version}/webapps/ROOT", box.folder / "www/shop")
    start_nginx(box, f"server_tokens off; {'' if box.exposed else 'location ~ /WEB-INF/ { deny all; }'}")
    return box.http("/shop")


def start_jolokia(box: Sandbox) -> Address:
    [agent] = box.root.glob("jolokia-agent-jvm*.jar")
    options = f"host={HOST},port={box.port},discoveryEnabled=false,agentContext=/shop/jolokia"
    login = "" if box.exposed else f",user=operator,password={PASSWORD}"
    program = box.write("Idle.java", IDLE)
    box.start("java", f"-javaagent:{agent}={options}{login}", "-XX:TieredStopAtLevel=1", program)
    box.wait_until(lambda: box.http("/shop").get("/jolokia/version").status in (200, 401))
    return box.http("/shop")


RULES = {"tomcat-manager-default-login": "user=tomcat", "tomcat-examples": ""}
TOMCAT = Product(
    "Tomcat",
    Maven("org.apache.tomcat:tomcat:10.1.59:tar.gz"),
    start_tomcat,
    [
        Instance("exposed", fires=RULES),
        Instance("secured", secures=RULES),
        Instance("folder published", fires=["java-web-xml"], start=start_front_server),
        Instance("folder denied", secures=["java-web-xml"], start=start_front_server),
    ],
    needs=[NGINX],
)
JOLOKIA = Product(
    "Jolokia",
    Maven("org.jolokia:jolokia-agent-jvm:2.6.0:jar:javaagent"),
    start_jolokia,
    [Instance("exposed", fires={"jolokia-open": "path=/jolokia"}), Instance("secured")],
)
