"""Samples to the tensors of one training batch."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from timeomni.insight.facts import measure
from timeomni.models.mini.band_batch import TILE, BandBatch
from timeomni.models.mini.features import Features, crop, features_of
from timeomni.models.mini.layout import wave_period
from timeomni.models.mini.mixer import Targets
from timeomni.models.mini.questions import PROMPTS, crops, token_for
from timeomni.models.mini.thumbnail import CHANNELS, SEGMENTS, thumbnail
from timeomni.models.mini.variates import regressions_of
from timeomni.models.mini.vocabulary import IDS, statements
from timeomni.training.parts import log_uniform
from timeomni.training.questions import draw_question
from timeomni.training.samples import Sample, draw_sample
from timeomni.training.sources import Source

QUESTIONS, LONGEST_ASKED = 6, 1300  # for each batch; steps


class Shape(NamedTuple):
    """Batches come in a few fixed shapes, so that the matrix library reuses its kernels."""

    bands: int
    steps: int
    targets: int  # pixels scored in each band
    shortest: int  # steps of the shortest series; the rest of its band is padding


class Batch(NamedTuple):
    features: Features[Tensor]
    thumbnails: Tensor
    statements: Tensor  # (bands, topics): the rule-derived CoT
    targets: Targets
    truth: Tensor  # (bands, targets)
    crops: Tensor  # thumbnails, one for each question
    questions: Tensor  # (questions, 2): the question's token and its rule-derived answer's


def draw_batch(rng: Generator, source: Source, shape: Shape, most_bands: int) -> Batch:
    rows: list[tuple[Sample, int]] = []
    regressions = []
    while len(rows) < shape.bands:
        steps = int(log_uniform(rng, shape.shortest, shape.steps + 1)) if rows else shape.steps
        if sample := draw_sample(rng, source, steps, int(rng.integers(min(2, most_bands), most_bands + 1))):
            scored = np.flatnonzero(sample.wanted[:, -TILE:].any(1))[: shape.bands - len(rows)]
            rows += [(sample, band) for band in scored.tolist()]
            regressions += list(regressions_of(sample.seen, sample.wanted, sample.periods, sample.horizon)[0][scored])

    batch = BandBatch([sample.seen[band] for sample, band in rows], np.array([s.periods[band] for s, band in rows]))
    horizons = np.array([sample.horizon for sample, _ in rows])
    waves = np.array([wave_period(sample.cycles[band]) for sample, band in rows])
    drawn = features_of(batch, batch.pad(regressions), horizons > 0, waves)
    truth = batch.pad([sample.truth[band] for sample, band in rows])
    parts = batch.parts
    settled = parts.season + batch.in_time.mean(parts.adjusted, 4 * batch.span)  # what the outlook is relative to
    labels, steps_scored = [], []
    for row, (sample, band) in enumerate(rows):
        wanted = batch.steps - 1 - np.flatnonzero(sample.wanted[band, ::-1][:TILE])
        change = float((truth[row, wanted] - settled[row, wanted]).clip(-4, 4).mean())
        labels.append(statements(measure(sample.seen[band], sample.cycles[band].periods), change))
        evenly = (np.arange(shape.targets) + rng.random()) / shape.targets
        steps_scored.append(wanted[(evenly * len(wanted)).astype(int)])

    at = np.arange(shape.bands).repeat(shape.targets), np.concatenate(steps_scored)
    cropped = max(batch.steps - TILE, 0)
    shown, questions = _questions(rng, rows)
    return Batch(
        crops=shown,
        questions=questions,
        features=Features(*map(torch.from_numpy, crop(drawn, cropped, batch.steps))),
        thumbnails=torch.from_numpy(thumbnail(batch)),
        statements=torch.tensor(labels),
        targets=Targets(torch.from_numpy(at[0]), torch.from_numpy(at[1] - cropped)),
        truth=torch.from_numpy(truth[at]).view(shape.bands, shape.targets),
    )


def _questions(rng: Generator, rows: list[tuple[Sample, int]]) -> tuple[Tensor, Tensor]:
    """Signal-level questions about the batch's own samples."""
    shown, tokens = [], []
    for sample, band in rows[:QUESTIONS]:
        values, period = sample.seen[band], sample.cycles[band].period
        if len(values) > LONGEST_ASKED or not (
            drawn := draw_question(rng, values, period, ("compare", "anomaly", "trend"))
        ):
            continue
        question, answer = drawn
        asked = crops(values, question)
        if question.kind == "anomaly":  # the cycles that are hard to judge are few, so they go first
            asked.sort(key=lambda crop: -np.nanmax(np.abs(crop[1])) * rng.uniform(0.3, 1))
        for part, pixels in asked[:4]:
            shown.append(pixels)
            tokens.append([IDS[PROMPTS[part.kind]], IDS[token_for(part, answer)]])
    if not shown:
        return torch.zeros(0, SEGMENTS, CHANNELS), torch.zeros(0, 2, dtype=torch.long)
    return torch.from_numpy(thumbnail(BandBatch(shown, np.tile([1, 2], (len(shown), 1))))), torch.tensor(tokens)
