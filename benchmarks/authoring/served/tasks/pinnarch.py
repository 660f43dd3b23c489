"""A dialogue. The greeting holds a word that must be sent back, and both forms then welcome the guest."""

from benchmarks.authoring.served.stream import Connection, LineService


class Pinnarch(LineService):
    product = "Pinnarch"
    farewell = "290 fair winds"
    trail = (r'send: "HELP\r\nQUIT\r\n"',)

    def hail(self, connection: Connection) -> str:
        return f"h{self.code(f'hail {connection.number}', 6)}"

    def greeting(self, connection: Connection) -> bytes:
        name = "Tidewatch" if self.variant.is_look_alike else self.product
        return f"200 {name} {self.version} at {self.host} hail={self.hail(connection)}\r\n".encode()

    def command(self, connection: Connection, verb: str, argument: str) -> list[str]:
        match verb:
            case "HELP":
                return ["210 STOWAWAY <hail> boards as a guest; BEARINGS lists the routes; QUIT"]
            case "STOWAWAY" if argument == self.hail(connection):
                connection.state["aboard"] = True
                return ["220 aboard as a guest"]
            case "STOWAWAY":
                return ["420 repeat the hail of this connection"]
            case "BEARINGS" if not connection.state.get("aboard"):
                return ["430 board first"]
            case "BEARINGS" if self.exposed:
                return [
                    f"230 pager_route {name} via 10.8.0.{self.number(name, 2, 250)}" for name in self.people
                ]
            case "BEARINGS":
                return ["431 not for guests"]
        return ["400 unknown; try HELP"]

    def look_alike(self, verb: str, argument: str) -> list[str]:
        return ["220 aboard" if verb == "STOWAWAY" else "230 high tide at noon"]
