"""Errors that the user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager


class GputuiError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


def cause(error: OSError) -> str:
    """The system's reason, without the errno and path that `str` adds."""
    return (error.strerror or str(error)).lower()


@contextmanager
def naming(culprit: object) -> Iterator[None]:
    """Puts the file that was being opened into any error."""
    try:
        yield
    except OSError as error:
        raise GputuiError(f"cannot read {culprit}: {cause(error)}") from error
    except GputuiError as error:
        raise GputuiError(f"cannot open {culprit}: {error}") from error
