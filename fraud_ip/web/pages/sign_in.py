"""A browser gives the token once, in a form or a link, and gets a cookie for it."""

import re
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from fraud_ip.web.guard import SIGN_IN, check_form, is_same
from fraud_ip.web.rendering import render

router = APIRouter(include_in_schema=False)


def form(request: Request, goal: str | None = None, is_wrong: bool = False) -> Response:
    if goal is None:
        goal = (
            f"{request.url.path}?{request.url.query}".rstrip("?")
            if request.method == "GET"
            else "/"
        )
    return render(request, "sign_in.html", 401, goal=goal, is_wrong=is_wrong)


@router.get(SIGN_IN)
def sign_in_page() -> Response:
    return RedirectResponse("/", 303)


@router.post(SIGN_IN)
def sign_in(
    request: Request, token: Annotated[str, Form()] = "", goal: Annotated[str, Form()] = "/"
) -> Response:
    response = _redirect(goal)
    return response if _admit(request, token, response) else form(request, goal, is_wrong=True)


def by_link(request: Request) -> Response:
    """To the same page without `token`, right or wrong, which so is in no address bar."""
    request.app.state.guard.check_host(request)
    rest = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
    response = _redirect(f"{quote(request.scope['path'])}?{rest}".rstrip("?"))
    _admit(request, request.query_params["token"], response)
    return response


def _admit(request: Request, token: str, response: Response) -> bool:
    guard = request.app.state.guard
    if is_right := is_same(token.strip(), guard.tokens.console):
        guard.sign_in(request, response)
    return is_right


def _redirect(goal: str) -> Response:
    return RedirectResponse(goal if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)?", goal) else "/", 303)


@router.post("/sign-out", dependencies=[Depends(check_form)])
def sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    request.app.state.guard.sign_out(request, response)
    return response
