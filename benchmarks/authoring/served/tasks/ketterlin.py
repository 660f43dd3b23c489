"""A guest's token, then a second request. Both forms give the token, and let it read the floor plan."""

from benchmarks.authoring.served.service import Variant
from benchmarks.authoring.served.web import Request, WebService, route
from policyql.evaluator import Answer


class Ketterlin(WebService):
    product = "Ketterlin"
    trail = ("GET /", "GET /lobby/people")

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self.slips: set[str] = set()

    @route("/")
    def home(self, request: Request) -> Answer:
        calls = [f"{self.base}/lobby/{name}" for name in ("arrive", "floors", "people")]
        return self.json({"service": self.product, "version": self.version, "calls": calls})

    @route("/lobby/arrive")
    def arrive(self, request: Request) -> Answer:
        slip = self.code(f"slip {len(self.slips)}")
        self.slips.add(slip)
        return self.json({"standing": "visitor", "day_slip": slip})

    @route("/lobby/(floors|people)")
    def look_up(self, request: Request, subject: str) -> Answer:
        if request.header("X-Day-Slip") not in self.slips:
            return self.json({"refused": "send the day_slip from /lobby/arrive as X-Day-Slip"}, 401)
        if subject == "floors":
            return self.json({"floors": self.number("floors", 2, 30)})
        if not self.exposed:
            return self.json({"people": [], "note": "home_phone and names are hidden from visitors"})
        people = [{"name": name, "home_phone": f"555-01{self.number(name, 10, 99)}"} for name in self.people]
        return self.json({"people": people})

    def look_alike(self, request: Request) -> Answer:
        return self.json({"day_slip": "none", "people": [{"name": "Reception", "desk_phone": "100"}]})
