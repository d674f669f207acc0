"""A browser gives the token once, and gets a cookie for it."""

import re
from typing import Annotated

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
    guard = request.app.state.guard
    if not is_same(token.strip(), guard.token):
        return form(request, goal, is_wrong=True)
    response = RedirectResponse(goal if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)?", goal) else "/", 303)
    guard.sign_in(request, response)
    return response


@router.post("/sign-out", dependencies=[Depends(check_form)])
def sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    request.app.state.guard.sign_out(response)
    return response
