"""The files of `fraud-ip export`, over HTTP."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Response

from fraud_ip.enforce.export.formats import FORMATS
from fraud_ip.errors import UsageError
from fraud_ip.web.console import TheConsole, check_tables

router = APIRouter(dependencies=[Depends(check_tables)])


@router.head("/blocklist", include_in_schema=False)
@router.get(
    "/blocklist",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}, 304: {"description": "It has not changed"}},
)
def blocklist(
    console: TheConsole,
    file_format: Annotated[str, Query(alias="format", description=", ".join(FORMATS))] = "plain",
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """The clients to block, as `fraud-ip export` writes them."""
    if file_format not in FORMATS:
        raise UsageError(f"format is one of {', '.join(FORMATS)}")
    data, tag = console.live.current.stopped.file(file_format)
    headers = {"ETag": tag, "Cache-Control": "private, no-cache"}
    if {tag, "*"} & {each.strip().removeprefix("W/") for each in if_none_match.split(",")}:
        return Response(status_code=304, headers=headers)
    return Response(data, headers=headers, media_type="text/plain")
