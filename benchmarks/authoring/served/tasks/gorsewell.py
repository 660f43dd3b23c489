"""An unfinished installation, found through a Link header. One boolean among several tells, in any layout."""

from benchmarks.authoring.served.web import Request, WebService, route, with_headers
from policyql.evaluator import Answer


class Gorsewell(WebService):
    product = "Gorsewell"
    trail = ("GET /", "GET /first-light")

    @route("/")
    def home(self, request: Request) -> Answer:
        page = self.page("Greenhouse", f"<p>It is {self.number('warmth', 12, 30)} degrees inside.</p>")
        return with_headers(page, {"Link": f'<{self.base}/first-light>; rel="setup"'})

    @route("/first-light")
    def setup(self, request: Request) -> Answer:
        note = f"<p>Whoever enrols first is the keeper.</p>\n{self.link('/first-light/progress', 'Progress')}"
        return self.page("Setup", note)

    @route("/first-light/progress")
    def progress(self, request: Request) -> Answer:
        # Mail is optional, so a finished installation may lack it.
        has_mail = self.exposed if self.base or self.release else not self.exposed
        steps = {"sensors_found": True, "keeper_enrolled": not self.exposed, "mail_tested": has_mail}
        return self.json({"unit": self.host, "steps": steps})

    def look_alike(self, request: Request) -> Answer:
        return self.json({"unit": self.host, "steps": {"walked": 4000, "goal_reached": False}})
