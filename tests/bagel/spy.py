from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def recording(owner, name):
    """Yield a list that gets (arguments, result) for each call of `owner.name`, which still runs."""
    original, calls = getattr(owner, name), []

    def record(*arguments):
        result = original(*arguments)
        calls.append((arguments, result))
        return result

    with patch.object(owner, name, record):
        yield calls
