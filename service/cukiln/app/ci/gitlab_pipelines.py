"""Puts a commit status into the GitLab pipeline where it counts.

GitLab keeps a status as a job of one pipeline, and a merge request heeds only its head pipeline.
That is a merge request pipeline if there is one, and else that of the source branch, which for a
fork lies in the fork. The head pipeline may change during a build, since GitLab sends the webhook
before it has started its own. So a result also goes to each pipeline that was set to "pending".
"""

from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from cukiln.app.ci.forges import ForgeClient, ForgeError, Status
from cukiln.core.ci.events import Event, Forge

_Answer = TypeVar("_Answer", bound=BaseModel)


class Pipeline(BaseModel):
    """Without an id it is the ref's newest, which GitLab makes if there is none."""

    id: int | None = None
    project_id: int | None = None
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    ref: str

    def is_like(self, other: "Pipeline") -> bool:
        if self.id and other.id:
            return self.id == other.id
        return (self.sha, self.ref) == (other.sha, other.ref)


class _MergeRequest(BaseModel):
    sha: str
    source_project_id: int | None = None
    head_pipeline: Pipeline | None = None


class _Commit(BaseModel):
    parent_ids: list[str]


def set_status(
    forge: ForgeClient,
    event: Event,
    status: Status,
    pending: Sequence[Pipeline],
    before_posting: Callable[[Pipeline], None],
) -> Pipeline:
    """Returns where it went. `pending` are the pipelines that may still wait for a result."""
    *preferred, last = _choices(forge, event, pending)
    for pipeline in preferred:
        before_posting(pipeline)
        if posted := _post_if_allowed(forge, pipeline, status):
            break
    else:
        before_posting(last)
        posted = _post(forge, last, status)
    updated = [posted]
    for pipeline in pending if status.state.is_final else ():
        if not any(map(pipeline.is_like, updated)):
            updated.append(_post_if_allowed(forge, pipeline, status) or pipeline)
    return posted


def _choices(forge: ForgeClient, event: Event, pending: Sequence[Pipeline]) -> list[Pipeline]:
    """The best first. Without a ref, GitLab answers 404 for a commit on none of its branches."""
    if event.kind != "pull":
        return [Pipeline(sha=event.commit, ref=event.name)]
    # A fork's branch may have the name of one of the project's own.
    own_ref = event.ref(Forge.GITLAB) if event.from_fork else event.source_branch
    own = Pipeline(sha=event.commit, ref=own_ref)
    request = _read(forge, f"merge_requests/{event.name}", _MergeRequest)
    if request is None or request.sha != event.commit:
        return [*pending[-1:], own]
    if (head := request.head_pipeline) and _is_for(forge, head, event):
        return [head, own]
    if event.from_fork and (fork := request.source_project_id):
        return [Pipeline(project_id=fork, sha=event.commit, ref=event.source_branch), own]
    return [own]


def _is_for(forge: ForgeClient, pipeline: Pipeline, event: Event) -> bool:
    """A pipeline of merged results runs on a merge of the commit into its target."""
    if pipeline.ref != f"refs/merge-requests/{event.name}/merge":
        return pipeline.sha == event.commit
    merge = _read(forge, f"repository/commits/{pipeline.sha}", _Commit)
    return merge is not None and event.commit in merge.parent_ids


def _read(forge: ForgeClient, path: str, model: type[_Answer]) -> _Answer | None:
    try:
        return model.model_validate(forge.call("GET", path))
    except ValidationError:
        return None
    except ForgeError as error:
        if error.is_transient:
            raise
        return None


def _post_if_allowed(forge: ForgeClient, pipeline: Pipeline, status: Status) -> Pipeline | None:
    """The token may have no role in a fork, and a pipeline may have been deleted."""
    try:
        return _post(forge, pipeline, status)
    except ForgeError as error:
        if error.is_transient or error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        return None


def _post(forge: ForgeClient, pipeline: Pipeline, status: Status) -> Pipeline:
    fields = status.fields(Forge.GITLAB) | {"ref": pipeline.ref}
    fields |= {"pipeline_id": pipeline.id} if pipeline.id else {}
    try:
        answer = forge.call("POST", f"statuses/{pipeline.sha}", pipeline.project_id, json=fields)
    except ForgeError as error:
        # GitLab refuses a state that the status already has.
        if "Cannot transition status" not in str(error):
            raise
        return pipeline
    chosen = answer.get("pipeline_id") if isinstance(answer, dict) else None
    return pipeline.model_copy(update={"id": chosen}) if isinstance(chosen, int) else pipeline
