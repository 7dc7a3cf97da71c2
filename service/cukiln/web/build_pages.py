"""What every tab of a build has in common."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from cukiln.api.access import TheBuild, TheService
from cukiln.app.builds import views
from cukiln.app.paging import Paging
from cukiln.core.request import Request as StoredRequest
from cukiln.web.rendering import render

ROWS = 50
Words = Annotated[str, Query(max_length=1000)]


class BuildPage:
    def __init__(
        self, request: Request, service: TheService, row: TheBuild, cursor: str | None = None
    ) -> None:
        self._asked = request
        self.service = service
        self.row = row
        # Read before what the tab shows, so that a page which says "ended" lacks nothing.
        self.build = views.show_build(service, row.seq, "")
        self.request = StoredRequest.model_validate_json(row.request)
        self.paging = Paging(cursor, ROWS)

    def render(self, template: str, /, **values: Any) -> Response:
        values.setdefault("is_live", not self.build.status.is_final)
        # A repository's recipe is unknown until it has been fetched.
        recipe = None if self.request.pending else self.request.recipe
        return render(self._asked, f"build/{template}", build=self.build, recipe=recipe, **values)


ThePage = Annotated[BuildPage, Depends()]
