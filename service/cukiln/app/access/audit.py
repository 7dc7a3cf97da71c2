"""Who changed what, or tried to. Bodies and queries are never kept, since they hold secrets."""

import time
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import delete, insert, select

from cukiln.app.documents import Page, Token
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.limits import DAY_SECONDS
from cukiln.store.tables.access import audit


class AuditEntry(BaseModel):
    id: int = Field(description="The entry's number. A later entry has a higher one.")
    at: datetime = Field(description="When the request was made.")
    token: str = Field(description="The id of the token that asked.")
    token_name: str = Field(description="That token's name.")
    action: str = Field(description="The route's name, such as `create_build`.")
    method: str = Field(description="The HTTP method.")
    path: str = Field(description="The URL's path, without its query.")
    subject: str | None = Field(description="What it made, where the path does not say.")
    status: int = Field(description="The HTTP status of the answer.")
    address: str | None = Field(description="The caller's IP address, as the service saw it.")


@dataclass
class Call:
    """Filled in while a request is served, for its audit entry."""

    token: Token | None = None
    subject: str | None = None


current: ContextVar[Call | None] = ContextVar("call", default=None)


def asked_by(token: Token) -> None:
    if call := current.get():
        call.token = token


def made(subject: str) -> None:
    if call := current.get():
        call.subject = subject


def record(service: Service, entry: dict[str, object]) -> None:
    with service.database.write() as connection:
        connection.execute(insert(audit), entry)


def list_entries(service: Service, paging: Paging, token: str | None) -> Page[AuditEntry]:
    query = select(audit).filter_by(token=token) if token else select(audit)
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, audit.c.id, descending=True)
    return Page(items=[AuditEntry.model_validate(row._asdict()) for row in rows], next=cursor)


def forget_old(service: Service) -> None:
    if days := service.settings.audit_days:
        with service.database.write() as connection:
            connection.execute(delete(audit).where(audit.c.at < time.time() - days * DAY_SECONDS))
