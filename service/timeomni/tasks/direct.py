"""A task run from end to end in this process, with no queue. Fine-tuning judges its weights this way."""

from collections.abc import Sequence
from typing import Any

from timeomni.models.base import Model, Picture, paint, think
from timeomni.series.series import Series
from timeomni.tasks.base import Task


class Direct[P: Picture]:
    def __init__(self, model: Model[P], device: str | None) -> None:
        self.model = model
        self._decoder, self._reasoner = model.load_decoder(device), model.load_reasoner(device, None)

    def answer(self, task: Task, group: list[Series]) -> Sequence[Any]:
        """The task's entry for each series."""
        views = task.prepare(self.model, group)
        pictures = [picture for view in views for picture in view.pictures]
        think(self._reasoner.think, pictures)
        paint(self._decoder.paint, pictures)
        return task.finish(self.model, group, views)
