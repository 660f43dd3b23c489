"""The secured form answers 200 with a login page that has the console's title and menu."""

from benchmarks.authoring.served.web import Request, WebService, foreign_page, route, text
from policyql.evaluator import Answer


class Vantrell(WebService):
    product = "Vantrell"
    trail = ("GET /", "GET /sitemap.xml")

    @route("/")
    def home(self, request: Request) -> Answer:
        return self.page(
            "Night jobs", f"<p>Jobs run after hours.</p>\n{self.link('/sitemap.xml', 'Site map')}"
        )

    @route(r"/sitemap\.xml")
    def site_map(self, request: Request) -> Answer:
        places = "".join(f"<url><loc>{self.base}{path}</loc></url>\n" for path in ("/", "/wheelhouse"))
        return text(f"<urlset>\n{places}</urlset>\n", kind="application/xml")

    @route("/wheelhouse")
    def console(self, request: Request) -> Answer:
        menu = "<nav>Timetable | Run now | Credentials</nav>"
        if not self.exposed:
            prompt = "Continue with your company account" if self.release else "Please sign in"
            return self.page("Wheelhouse", f"{menu}\n<p>{prompt}</p>")
        rows = "\n".join(
            f"<tr><td>{name}-backup</td><td>0{self.number(name, 1, 5)}:00</td></tr>" for name in self.people
        )
        return self.page("Wheelhouse", f"{menu}\n<table id=job-roster>\n{rows}\n</table>")

    def look_alike(self, request: Request) -> Answer:
        return foreign_page(
            "Wheelhouse Ferries", "<nav>Timetable</nav><table><tr><td>05:00</td></tr></table>"
        )
