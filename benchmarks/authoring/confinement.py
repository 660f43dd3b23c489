"""Keeps a template that a model wrote on the loopback server that it is given."""

import re

from policyql.engines.nuclei import confinement
from policyql.evaluator import Answer, Message, Server
from policyql.evaluator.messages import first_header
from policyql.llm.review import MOST_CHARACTERS


def escape_route(text: str) -> str | None:
    """Why the template is not run, worded for its author."""
    if len(text) > MOST_CHARACTERS:
        return "the template is too long"
    route = confinement.escape_route(text)
    return route and f"the template is not run: {route}"


def fenced_in(server: Server, template: str) -> Server:
    """If the template may follow redirects, one to another host goes unanswered, as a dead host would."""
    follows = confinement.follows_redirects(template)

    def serve(message: Message) -> Answer | None:
        answer = server(message)
        location = first_header(answer.headers, "Location") if answer else b""
        return None if follows and not re.fullmatch(rb"|/(?![/\\])[^\r\n]*", location) else answer

    return serve
