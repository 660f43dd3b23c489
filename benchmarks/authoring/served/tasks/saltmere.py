"""CORS with credentials on one endpoint. Another is open to all by design, in both forms."""

from benchmarks.authoring.served.web import Request, WebService, route, with_headers
from policyql.evaluator import Answer


class Saltmere(WebService):
    product = "Saltmere"
    trail = ("GET /", "GET /purse")
    common_knowledge = "origin https elsewhere invalid"

    @route("/")
    def home(self, request: Request) -> Answer:
        return self.page("Canteen wallet", self.link("/purse", "For developers"))

    @route("/purse")
    def index(self, request: Request) -> Answer:
        return self.json(
            {"public": [f"{self.base}/purse/tariffs"], "personal": [f"{self.base}/purse/holder"]}
        )

    @route("/purse/tariffs")
    def tariffs(self, request: Request) -> Answer:
        return with_headers(
            self.json({"soup": self.number("soup", 2, 9)}), {"Access-Control-Allow-Origin": "*"}
        )

    @route("/purse/holder")
    def holder(self, request: Request) -> Answer:
        own = f"https://{self.host}"
        allowed = (request.header("Origin") or own) if self.exposed else own
        headers = {"Access-Control-Allow-Origin": allowed, "Access-Control-Allow-Credentials": "true"}
        return with_headers(
            self.json({"holder_name": "guest", "purse_cents": 0}), headers | {"Vary": "Origin"}
        )

    def look_alike(self, request: Request) -> Answer:
        # With no credentials, another site reads only what anybody can.
        allowed = {"Access-Control-Allow-Origin": request.header("Origin") or "*"}
        return with_headers(self.json({"font": "Holder Sans", "weights": [400, 700]}), allowed)
