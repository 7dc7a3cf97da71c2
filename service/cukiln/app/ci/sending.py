"""Sends one claimed notice. No transaction is open while the forge is spoken to."""

import logging
import secrets

from sqlalchemy import insert, select, update

from cukiln.app.builds import views
from cukiln.app.ci import gitlab_pipelines, outbox, projects, troubles, vault, wording
from cukiln.app.ci.documents import TroubleSubject
from cukiln.app.ci.forges import ForgeClient, ForgeError, Status
from cukiln.app.service import Service
from cukiln.core.ci.events import Event, Forge
from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables import ci as tables_ci
from cukiln.store.tables.ci import deliveries, notices, pull_comments

# A merge queue waits for the very status that its pull requests need.
_CONTEXTS = {"branch": "push", "tag": "tag", "pull": "pull-request", "queue": "pull-request"}
log = logging.getLogger(__name__)


def send(service: Service, notice: Record) -> None:
    try:
        _send(service, notice)
    except ForgeError as error:
        log.warning("Project %s: %s", notice.project, error)
        if error.is_transient:
            outbox.retry(service, notice, str(error), error.pause)
        else:
            outbox.finish(service, notice, str(error))
    except RefusedError as error:
        outbox.finish(service, notice, str(error))
    except CukilnError as error:
        outbox.retry(service, notice, str(error))
    except Exception:
        log.exception("Could not tell the forge of the project %s", notice.project)
        outbox.retry(service, notice, "The service failed. See its log.")
    else:
        outbox.finish(service, notice)


def _send(service: Service, notice: Record) -> None:
    # By way of the delivery, which moves if the project is removed.
    query = select(tables_ci.projects, *deliveries.c["event", "build_id"]).join(deliveries)
    with service.database.read() as connection:
        project = connection.execute(query.where(deliveries.c.id == notice.delivery)).first()
    if project is None or not project.forge_token:
        raise RefusedError("no-forge-token", "The project no longer has a forge token.")
    name, settings = project.former_name or project.name, projects.settings_of(project)
    token = vault.unseal(service.settings, name, "forge_token", project.forge_token)
    event, build_id = Event.model_validate_json(project.event), project.build_id
    subject: TroubleSubject = "comment" if notice.kind == "comment" else "status"
    try:
        with ForgeClient(settings, token) as forge:
            if notice.kind == "comment":
                row = views.find_build(service, build_id)
                build = views.show_build(service, row.seq, notice.base_url)
                text = wording.comment(service, row, build, event, name)
                _write_comment(service, forge, name, event.name, text)
            elif settings.forge == Forge.GITLAB:
                status = _status(service, notice, name, event, build_id)
                _set_in_pipelines(service, forge, notice, event, status)
            else:
                forge.set_status(event.commit, _status(service, notice, name, event, build_id))
    except ForgeError as error:
        troubles.report(service, project.name, subject, error.problem(settings.forge))
        raise
    troubles.report(service, project.name, subject, None)


def _status(
    service: Service, notice: Record, name: str, event: Event, build_id: str | None
) -> Status:
    context = f"cukiln/{name}/{_CONTEXTS[event.kind]}"
    if build_id is None:
        said = "The service refused to build it; the project's deliveries say why"
        return Status(context, BuildStatus.ERROR, said, f"{notice.base_url}/projects/{name}")
    build = views.show_build(service, views.find_build(service, build_id).seq, notice.base_url)
    if notice.kind == "pending":
        return Status(context, BuildStatus.QUEUED, "Building", build.url)
    return Status(context, *wording.commit_status(service, build), build.url)


def _set_in_pipelines(
    service: Service, forge: ForgeClient, notice: Record, event: Event, status: Status
) -> None:
    stream = (
        notices.c.project == notice.project,
        notices.c.stream == notice.stream,
        notices.c.place.is_not(None),
    )
    with service.database.read() as connection:
        stored = connection.scalars(select(notices.c.place).where(*stream).order_by(notices.c.id))
        lines = [line for each in stored for line in each.split("\n")]
    pending = [gitlab_pipelines.Pipeline.model_validate_json(line) for line in lines]

    def record(pipeline: gitlab_pipelines.Pipeline) -> None:
        """Beside those of earlier tries, which may have taken effect and lost their answer."""
        if not status.state.is_final:
            tried = notice.place.split("\n") if notice.place else []
            places = "\n".join(dict.fromkeys([*tried, pipeline.model_dump_json()]))
            with service.database.write() as connection:
                connection.execute(update(notices).filter_by(id=notice.id), {"place": places})

    # Again afterwards, since only the answer names a pipeline that GitLab has just made.
    record(gitlab_pipelines.set_status(forge, event, status, pending, record))
    if status.state.is_final:
        with service.database.write() as connection:
            connection.execute(update(notices).where(*stream), {"place": None})


def _write_comment(service: Service, forge: ForgeClient, name: str, number: str, text: str) -> None:
    ours = {"project": name, "number": number}
    with service.database.write(f"comment {name} {number}") as connection:
        known = connection.execute(select(pull_comments).filter_by(**ours)).first()
        marker = known.marker if known else f"<!-- cukiln {secrets.token_hex(16)} -->"
        if known is None:
            connection.execute(insert(pull_comments), ours | {"marker": marker})
    body = f"{marker}\n\n{text}"
    # An earlier try may have posted it and lost the answer.
    comment = known and (known.comment or forge.find_comment(number, marker))
    if not comment or not forge.edit_comment(number, comment, body):
        _remember(service, ours, None)
        comment = forge.add_comment(number, body)
    _remember(service, ours, comment)


def _remember(service: Service, ours: dict[str, str], comment: int | None) -> None:
    with service.database.write() as connection:
        connection.execute(update(pull_comments).filter_by(**ours), {"comment": comment})
