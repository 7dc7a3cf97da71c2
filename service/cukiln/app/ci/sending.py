"""Sends one claimed notice. No transaction is open while the forge is spoken to."""

import logging
import secrets

from sqlalchemy import insert, select, update

from cukiln.app.builds import views
from cukiln.app.ci import outbox, projects, vault, wording
from cukiln.app.ci.forges import ForgeClient, ForgeError
from cukiln.app.service import Service
from cukiln.core.ci.events import Event
from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.ci import deliveries, pull_comments

_CONTEXTS = {"branch": "push", "tag": "tag", "pull": "pull-request"}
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
    with service.database.read() as connection:
        project = projects.find_project(connection, notice.project)
        delivery = connection.execute(select(deliveries).filter_by(id=notice.delivery)).one()
    if not project.forge_token:
        raise RefusedError("no-forge-token", "The project no longer has a forge token.")
    token = vault.unseal(service.settings, project.name, "forge_token", project.forge_token)
    event = Event.model_validate_json(delivery.event)
    context = f"cukiln/{project.name}/{_CONTEXTS[event.kind]}"
    with ForgeClient(projects.settings_of(project), token) as forge:
        if delivery.build_id is None:
            link = f"{notice.base_url}/projects/{project.name}"
            said = "The service refused to build it; the project's deliveries say why"
            forge.set_status(event, context, BuildStatus.ERROR, said, link)
            return
        row = views.find_build(service, delivery.build_id)
        build = views.show_build(service, row.seq, notice.base_url)
        if notice.kind == "pending":
            forge.set_status(event, context, BuildStatus.QUEUED, "Building", build.url)
        elif notice.kind == "result":
            said = wording.description(build)
            forge.set_status(event, context, build.status, said, build.url)
        else:
            text = wording.comment(service, row, build, event, project.name)
            _write_comment(service, forge, project.name, event.name, text)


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
