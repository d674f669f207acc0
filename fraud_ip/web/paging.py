"""Which rows of a long list to give."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]
ON_A_PAGE = 50


@dataclass(frozen=True)
class Paging:
    offset: Offset = 0
    limit: Limit = ON_A_PAGE


GivenPaging = Annotated[Paging, Depends()]
