from lab import HOST, Address, Debian, Instance, Product, Sandbox

_ENTRIES = """
    dn: dc=lab,dc=example
    objectClass: dcObject
    objectClass: organization
    o: Lab

    dn: ou=people,dc=lab,dc=example
    objectClass: organizationalUnit
"""


def start(box: Sandbox) -> Address:
    settings = f"""
        include {box.root}/etc/ldap/schema/core.schema
        modulepath {box.root}/usr/lib/ldap
        moduleload back_mdb
        database mdb
        suffix dc=lab,dc=example
        directory {box.folder}
        access to * by users read by anonymous {"read" if box.exposed else "auth"}
    """
    path = box.write("slapd.conf", settings)
    box.run("slapd", "-T", "add", "-f", path, "-l", box.write("entries.ldif", _ENTRIES))
    box.start("slapd", "-d", "0", "-f", path, "-h", f"ldap://{HOST}:{box.port}")
    return box.tcp()


OPENLDAP = Product(
    "OpenLDAP",
    Debian("slapd", version="2.5.13"),
    start,
    [Instance("exposed", fires={"ldap-anonymous-search": "base=dc=lab,dc=example"}), Instance("secured")],
)
