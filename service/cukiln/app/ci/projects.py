"""Adds, shows and changes projects."""

import hmac
import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select, update

from cukiln.app.access import audit
from cukiln.app.ci import outbox, vault
from cukiln.app.ci.documents import Project, Trouble
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.ci import addresses
from cukiln.core.ci.project import NewProject, ProjectChange, ProjectSettings
from cukiln.core.flags.variants import check_names
from cukiln.core.problems import ConflictError, NotFoundError, RefusedError
from cukiln.core.request import AskedSource, AskedWheel, BuildRequest, GitSource
from cukiln.store.database import Record
from cukiln.store.tables.ci import projects, pull_comments, troubles

_SETTINGS = set(ProjectSettings.model_fields)
_LISTED = select(projects).where(projects.c.former_name.is_(None))


def add_project(service: Service, asked: NewProject, base_url: str) -> Project:
    settings = ProjectSettings(**asked.model_dump(include=_SETTINGS))
    audit.made(f"project {asked.name}")
    _check(service, settings, has_token=bool(asked.forge_token))
    row = {
        "name": asked.name,
        "settings": settings.model_dump_json(),
        "created_at": time.time(),
        **_sealed(service, asked.name, secret=asked.secret, forge_token=asked.forge_token),
    }
    with service.database.write(lock_of(asked.name)) as connection:
        if connection.scalar(select(projects.c.name).filter_by(name=asked.name)):
            raise ConflictError(
                "project-exists",
                f"There is already a project {asked.name}.",
                "Choose another name, or change that project's settings.",
            )
        connection.execute(insert(projects), row)
        return _shown(connection, asked.name, base_url)


def change_project(service: Service, name: str, asked: ProjectChange, base_url: str) -> Project:
    given = asked.model_dump(exclude_unset=True)
    secrets = {field: given.pop(field) for field in given.keys() - _SETTINGS}
    sealed = _sealed(service, name, **secrets)
    with service.database.read() as connection:
        row = find_project(connection, name)
    before = settings_of(row)
    after = before.model_copy(update=given)
    keeps_token = bool(row.forge_token) and "forge_token" not in secrets
    _check(service, after, has_token=keeps_token or bool(secrets.get("forge_token")))
    if keeps_token and addresses.token_hosts(after) - addresses.token_hosts(before):
        raise RefusedError(
            "token-not-moved",
            "The stored forge token is never sent to another host than it was given for.",
            "Give the forge token (--forge-token) again with the new address.",
        )
    with service.database.write(lock_of(name)) as connection:
        now = find_project(connection, name)
        if (now.settings, now.forge_token) != (row.settings, row.forge_token):
            cause = f"Another request has just changed the project {name}."
            raise ConflictError("project-changed", cause, "Look at it, and ask again.")
        if (after.git, after.forge) != (before.git, before.forge):
            # In the new repository, the stored ids could be those of other people's comments.
            connection.execute(update(pull_comments).filter_by(project=name), {"comment": None})
        changes = sealed | {"settings": after.model_dump_json()}
        connection.execute(update(projects).filter_by(name=name), changes)
        _clear_troubles(connection, name, {*secrets, *_differences(before, after)})
        return _shown(connection, name, base_url)


def lock_of(name: str) -> str:
    """The name of the lock that serialises a project's changes and deliveries."""
    return f"project {name}"


def show_project(service: Service, name: str, base_url: str) -> Project:
    with service.database.read() as connection:
        return _shown(connection, name, base_url)


def has_secret(service: Service, name: str, secret: str) -> bool:
    with service.database.read() as connection:
        sealed = find_project(connection, name).secret
    stored = vault.unseal(service.settings, name, "secret", sealed)
    return hmac.compare_digest(stored.encode(), secret.encode())


def list_projects(service: Service, paging: Paging, base_url: str) -> Page[Project]:
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, _LISTED, projects.c.name)
        return Page(items=_documents(connection, rows, base_url), next=cursor)


def find_project(connection: Connection, name: str) -> Record:
    row = connection.execute(_LISTED.filter_by(name=name)).first()
    if row is None:
        raise unknown_project(name)
    return row


def unknown_project(name: str) -> NotFoundError:
    cause = f"There is no project {name[:100]!r}."
    return NotFoundError("unknown-project", cause, "`cukiln project list` shows the projects.")


def settings_of(project: Record) -> ProjectSettings:
    return ProjectSettings.model_validate_json(project.settings)


def build_request(
    settings: ProjectSettings, source: AskedSource, baseline: str | None = None
) -> BuildRequest:
    return BuildRequest(
        source=source,
        recipe=settings.recipe,
        archs=settings.archs,
        toolchain=settings.toolchain,
        flags=list(settings.flags),
        baseline=baseline,
        wheel=AskedWheel() if settings.publish else None,
    )


def _check(service: Service, settings: ProjectSettings, *, has_token: bool) -> None:
    """What would refuse every push is refused now: the URL, archs, toolchain or flags."""
    check_names(settings.flags)
    submit.dry_run(service, build_request(settings, AskedSource(git=GitSource(url=settings.git))))
    if has_token or settings.api_url:
        addresses.repository_api(settings)


def _sealed(service: Service, name: str, **secrets: str | None) -> dict[str, str | None]:
    return {
        field: vault.seal(service.settings, name, field, text) if text else None
        for field, text in secrets.items()
    }


def _differences(before: ProjectSettings, after: ProjectSettings) -> set[str]:
    return {key for key, value in after if getattr(before, key) != value}


def _clear_troubles(connection: Connection, name: str, changed: set[str]) -> None:
    """Forgets the troubles and the pauses that the changed keys may have ended."""
    ours, is_of_webhook = delete(troubles).filter_by(project=name), troubles.c.subject == "webhook"
    if changed & {"secret", "forge"}:
        connection.execute(ours.where(is_of_webhook))
    if changed & {"forge_token", "forge", "git", "api_url"}:
        connection.execute(ours.where(~is_of_webhook))
        outbox.end_pauses(connection, name)


def _shown(connection: Connection, name: str, base_url: str) -> Project:
    return _documents(connection, [find_project(connection, name)], base_url)[0]


def _documents(connection: Connection, rows: Sequence[Record], base_url: str) -> list[Project]:
    # A token that is refused is so for statuses and for comments, which is said once.
    by_code: dict[str, dict[str, Trouble]] = {row.name: {} for row in rows}
    query = select(troubles).where(troubles.c.project.in_(by_code)).order_by(troubles.c.seen_at)
    for each in connection.execute(query):
        by_code[each.project][each.code] = Trouble.model_validate(each._asdict())
    return [_document(row, list(by_code[row.name].values()), base_url) for row in rows]


def _document(row: Record, its_troubles: list[Trouble], base_url: str) -> Project:
    return Project(
        **settings_of(row).model_dump(),
        name=row.name,
        has_forge_token=bool(row.forge_token),
        default_branch=row.default_branch,
        hook_url=f"{base_url}/hooks/{row.name}",
        badge_url=f"{base_url}/badges/{row.name}.svg",
        troubles=its_troubles,
        created_at=row.created_at,
    )
