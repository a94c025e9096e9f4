import pytest

from tests.bagel.tiny import GOLDEN_SIDE, write_tiny_checkpoint
from timeomni.models.bagel.model import Bagel


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return write_tiny_checkpoint(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def bagel(checkpoint):
    return Bagel.load(checkpoint, image_side=GOLDEN_SIDE)
