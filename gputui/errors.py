"""Errors that the user can act on."""

OUT_OF_MEMORY = "out of memory; allow it more, or open fewer files at once"


class GputuiError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


def cause(error: Exception) -> str:
    """Its text or, if it is the system's, the reason without the errno and path that `str` adds."""
    return (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)


class naming:
    """Puts the file that was being opened into any error. `contextlib` would slow the import."""

    def __init__(self, culprit: object) -> None:
        self._culprit = culprit

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            raise GputuiError(f"cannot read {self._culprit}: {cause(error)}") from error
        if isinstance(error, GputuiError):
            raise GputuiError(f"cannot open {self._culprit}: {error}") from error
