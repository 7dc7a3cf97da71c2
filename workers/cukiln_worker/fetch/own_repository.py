"""Marks the refusals that come from the repository that was asked for, and not from its commit.

A project's admin chose that repository, so no commit is failed for them. The addresses of
submodules, and an LFS server that .lfsconfig names, are the commit's choice.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from cukiln.core.problems import RefusedError, TooLargeError


class RepositoryError(RefusedError):
    pass


@contextmanager
def blaming_the_repository() -> Iterator[None]:
    try:
        yield
    except TooLargeError:
        raise
    except RefusedError as error:
        raise RepositoryError(error.code, error.cause, error.remedy) from None
