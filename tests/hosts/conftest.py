from tests.support.ssh import network

__all__ = [
    "network",
]
