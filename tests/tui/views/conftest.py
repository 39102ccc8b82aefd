from tests.formats.conftest import read, write

__all__ = ["read", "write"]
