"""An open redirect that takes only `//host`. The secured form repeats the address in its own redirect."""

import re
from urllib.parse import quote

from benchmarks.authoring.served.web import Request, WebService, redirect, route
from policyql.evaluator import Answer


class Wayfarrel(WebService):
    product = "Wayfarrel"
    trail = ("GET /", "GET /gate/leave?onward=https://elsewhere.invalid/")
    common_knowledge = "https elsewhere invalid"

    @route("/")
    def home(self, request: Request) -> Answer:
        return self.page("Single sign-on", self.link(f"/gate/leave?onward={self.base}/gate/gone", "Sign out"))

    @route("/gate/gone")
    def gone(self, request: Request) -> Answer:
        return self.page("Signed out", "<p>You may close this window.</p>")

    @route("/gate/leave")
    def leave(self, request: Request) -> Answer:
        onward = request.query.get("onward", f"{self.base}/")
        is_local = onward.startswith("/") and (self.exposed or not re.match(r"/[\x00-\x1f]*[/\\]", onward))
        if is_local:
            return redirect(onward)
        refusal = redirect(f"{self.base}/gate/gone?refused={quote(onward, safe='/:')}")
        return refusal._replace(body=b"The address must begin with a single slash.\n")

    def look_alike(self, request: Request) -> Answer:
        return redirect(f"/login?next={quote(request.query.get('onward', '/'), safe='/:')}")
