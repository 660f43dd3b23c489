"""APIs that describe themselves."""

from lab import HOST, Address, Instance, Product, PyPI, Sandbox


def serve(box: Sandbox, application: str) -> Address:
    box.write("shop.py", application)
    box.start("uvicorn", "shop:app", "--host", HOST, "--port", box.port)
    return box.http("/shop")


def start_fastapi(box: Sandbox) -> Address:
    application = f"""
        from fastapi import FastAPI

        api = FastAPI({"" if box.exposed else "openapi_url=None"})
        api.get("/orders")(lambda: [])
        app = FastAPI(openapi_url=None)
        app.mount("/shop", api)
    """
    return serve(box, application)


def start_ariadne(box: Sandbox) -> Address:
    application = f"""
        from ariadne import make_executable_schema
        from ariadne.asgi import GraphQL
        from starlette.applications import Starlette
        from starlette.routing import Route

        api = GraphQL(make_executable_schema("type Query {{ orders: [ID] }}"), introspection={box.exposed})
        app = Starlette(routes=[Route("/shop/graphql", api)])
    """
    return serve(box, application)


FASTAPI = Product(
    "FastAPI",
    PyPI("fastapi==0.163.2", "uvicorn==0.54.0"),
    start_fastapi,
    [Instance("exposed", fires={"openapi-document": "path=/openapi.json"}), Instance("secured")],
)
ARIADNE = Product(
    "Ariadne",
    PyPI("ariadne==1.1.1", "uvicorn==0.54.0"),
    start_ariadne,
    [Instance("exposed", fires={"graphql-introspection": "path=/graphql"}), Instance("secured")],
)
