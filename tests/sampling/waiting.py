import time

TIMEOUT_S = 60


def until(condition):
    """Its first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result
