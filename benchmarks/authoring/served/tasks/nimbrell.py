"""A source map, two hops from the page, under hashed names. The secured map lacks only the code."""

from benchmarks.authoring.served.web import Request, WebService, foreign_page, route, text
from policyql.evaluator import Answer


class Nimbrell(WebService):
    product = "Nimbrell"
    trail = ("GET /",)

    @route("/")
    def home(self, request: Request) -> Answer:
        bundle = self.script(f"/bundle/shell.{self.code('bundle', 6)}.js")
        return self.page("Rota", f"<div id=app></div>\n{bundle}")

    @route(r"/bundle/shell\.(\w+)\.js")
    def bundle(self, request: Request, digest: str) -> Answer:
        if digest != self.code("bundle", 6):
            return self.not_found(request)
        source = (
            f"(()=>{{app.textContent='Rota'}})();\n//# sourceMappingURL=charts/{self.code('map', 6)}.map\n"
        )
        return text(source, kind="text/javascript")

    @route(r"/bundle/charts/(\w+)\.map")
    def source_map(self, request: Request, digest: str) -> Answer:
        if digest != self.code("map", 6):
            return self.not_found(request)
        source = f"// kept by {self.people[0]}\nexport const start = () => show('Rota');\n"
        contents = [source if self.exposed else None]
        return self.json(
            {"version": 3, "sources": ["nimbrell/start.ts"], "sourcesContent": contents, "mappings": "AAAA"}
        )

    def look_alike(self, request: Request) -> Answer:
        return foreign_page("Build tips", "<p>Leave sourcesContent out, and check the sourceMappingURL.</p>")
