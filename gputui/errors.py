"""Errors that the user can act on."""


class GputuiError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


def cause(error: OSError) -> str:
    """The system's reason, without the errno and path that `str` adds."""
    return (error.strerror or str(error)).lower()
