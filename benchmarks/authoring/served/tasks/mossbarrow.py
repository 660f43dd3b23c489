"""A store that does not greet. An error points to HELP, and only one of its commands needs the login."""

from benchmarks.authoring.served.stream import Connection, LineService


class Mossbarrow(LineService):
    product = "Mossbarrow"
    farewell = "=ok bye"
    trail = (r'send: "hello\r\nQUIT\r\n"', r'send: "HELP\r\nQUIT\r\n"')

    def command(self, connection: Connection, verb: str, argument: str) -> list[str]:
        match verb:
            case "HELP":
                return ["=ok HELP WHOIS TALLY RUMMAGE UNLATCH <phrase> QUIT"]
            case "WHOIS":
                return [f"=ok {self.product} {self.version} at {self.host}"]
            case "TALLY":
                return [f"=ok {len(self.people)} bins"]
            case "RUMMAGE" if self.exposed:
                bins = [f"bin_label=cart:{name} bin_weight={self.number(name)}" for name in self.people]
                return [f"=ok {len(bins)} bins", *bins]
            case "RUMMAGE":
                return ["=no UNLATCH first"]
            case "UNLATCH":
                return ["=no phrase is set" if self.exposed else "=no wrong phrase"]
        return [f"=no {self.product} does not know that; try HELP"]

    def look_alike(self, verb: str, argument: str) -> list[str]:
        return [f"=ok {verb} noted"]
