"""A queue's name must be read from one reply and used in the next. The secured form blanks the owners."""

from benchmarks.authoring.served.stream import Connection, LineService


class Ashgarth(LineService):
    product = "Ashgarth"
    farewell = "+ goodbye"
    trail = (r'send: "HELP\r\nQUIT\r\n"',)

    def greeting(self, connection: Connection) -> bytes:
        name = "Bakehouse" if self.variant.is_look_alike else self.product
        return f"+ {name} spooler {self.version}; HELP lists the commands\r\n".encode()

    def command(self, connection: Connection, verb: str, argument: str) -> list[str]:
        tray = f"floor{self.number('tray', 100, 999)}"
        match verb:
            case "HELP":
                return ["+ TRAYS, GLANCE <tray>, QUIT"]
            case "TRAYS":
                return [f"+ tray={tray} waiting={len(self.people)}"]
            case "GLANCE" if argument == tray:
                return [f"+ docket={self.number(name)} {self.details(name)}" for name in self.people]
            case "GLANCE":
                return ["- no such tray; see TRAYS"]
        return ["- unknown command; see HELP"]

    def details(self, name: str) -> str:
        owner, title = (name, f"payslip-{name}.pdf") if self.exposed else ("*", "*")
        fields = [f"sent_by={owner}", f"caption={title}"]
        return " ".join(reversed(fields) if self.release else fields)

    def look_alike(self, verb: str, argument: str) -> list[str]:
        return ["+ tray=oven1 waiting=2" if verb == "TRAYS" else "+ docket=7 loaves=12"]
