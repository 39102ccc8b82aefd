from tests.formats.conftest import read, refusal, write

__all__ = ["read", "refusal", "write"]
