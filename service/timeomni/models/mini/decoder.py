"""Painting with `mini`: the mixer estimates each masked pixel, the blender weighs its estimates, and the flow draws."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from timeomni.arrays import Floats
from timeomni.models.device import choose_device, memory_errors, use_one_thread
from timeomni.models.mini import variates
from timeomni.models.mini.band_batch import PATCH, TILE, BandBatch
from timeomni.models.mini.candidates import VERSIONS, Candidates, Mixed, candidates_of, statistics_of
from timeomni.models.mini.features import Features, crop, features_of
from timeomni.models.mini.flow import SHARED_NOISES, Expectation
from timeomni.models.mini.layout import MiniPicture, batches_of
from timeomni.models.mini.mixer import Targets
from timeomni.models.mini.network import Network
from timeomni.models.mini.vocabulary import TOKENS, to_ids

POINTS_PER_FLOW, PIXELS_PER_BLEND = 32_768, 16_384
MARGIN = 512  # pixels that a tile shows beyond those it paints
_NO_REGRESSIONS = np.zeros((variates.CHANNELS, 0), np.float32)


class MiniDecoder:
    def __init__(self, folder: Path, device: str | None) -> None:
        use_one_thread()
        self.device = choose_device(device)
        self.network = Network.load(folder).to(self.device)

    @torch.inference_mode()
    @memory_errors()
    def paint(self, pictures: Sequence[MiniPicture]) -> list[np.ndarray]:
        candidates = self.candidates(pictures)
        counts = [len(own.locations) for own in candidates]
        joined = Candidates(*(self._tensor(_joined(parts)) for parts in zip(*candidates, strict=True)))
        band = self._tensor(np.arange(len(pictures)).repeat(counts))
        expectation, weights = self._blend(joined, self._tensor(statements_in(pictures)), band)
        ends = np.cumsum([0, *counts]).tolist()
        # Those of a long imputation take 300 MB, and only paths and effects need them from here on.
        needed = {
            index: own for index, own in enumerate(candidates) if pictures[index].paths or pictures[index].adjusted
        }
        del candidates, joined

        # Neighbours mostly come from one request, or from requests that ask alike, and then flow together.
        paintings: list[np.ndarray] = []
        for (levels, steps), run in groupby(pictures, lambda picture: (picture.options.levels, picture.options.steps)):
            assert levels is not None and steps is not None
            bounds = ends[len(paintings) : len(paintings) + len(list(run)) + 1]
            quantiles = self._quantiles(expectation.at(slice(bounds[0], bounds[-1])), levels, steps)
            paintings += np.split(quantiles, np.subtract(bounds[1:-1], bounds[0]), axis=1)

        for index, own in needed.items():
            picture, pixels = pictures[index], slice(ends[index], ends[index + 1])
            if picture.paths:
                paintings[index] = np.vstack([paintings[index], self._paths(picture, own, expectation.at(pixels))])
            if picture.adjusted:
                paintings[index] = np.vstack(
                    [paintings[index], _effect_rows(picture, own, weights[pixels].cpu().numpy())]
                )
        return paintings

    @torch.inference_mode()
    def candidates(self, pictures: Sequence[MiniPicture]) -> list[Candidates[Floats]]:
        """Runs the mixer on every version of every band."""
        versions = [
            (picture, pixels, regressions)
            for picture in pictures
            for pixels, regressions in [
                (picture.pixels, picture.regressions),
                *((own.pixels, None) for own in picture.adjusted),
            ]
        ]
        mixed: dict[int, Mixed] = {}
        for indices, batch in batches_of([(pixels, picture.periods) for picture, pixels, _ in versions]):
            regressions = [_NO_REGRESSIONS if (own := versions[index][2]) is None else own for index in indices]
            results = self._mix([versions[index][0] for index in indices], batch, batch.pad(regressions))
            mixed.update(zip(indices, results, strict=True))
        in_order = (mixed[index] for index in range(len(versions)))
        return [candidates_of(picture, list(islice(in_order, 1 + len(picture.adjusted)))) for picture in pictures]

    def _mix(self, pictures: list[MiniPicture], batch: BandBatch, regressions: Floats) -> Iterator[Mixed]:
        is_forecast = np.array([picture.options.horizon > 0 for picture in pictures])
        features = features_of(batch, regressions, is_forecast, np.array([picture.wave for picture in pictures]))
        band, step = np.nonzero(batch.pad([picture.wanted for picture in pictures]))
        said, estimates = self._tensor(statements_in(pictures)), np.empty((3, len(step)), np.float32)
        for start, stop, within in _tiles(step, batch.steps):
            tile = Features(*(self._tensor(part) for part in crop(features, start, stop)))
            targets = Targets(self._tensor(band[within]), self._tensor(step[within] - start))
            estimates[:, within] = torch.stack(self.network.mixer(tile, said, targets)).cpu().numpy()
        cues, summaries = statistics_of(batch, features, (band, step))
        ends = np.searchsorted(band, np.arange(1, len(pictures)))
        return map(Mixed, np.split(estimates, ends, axis=1), np.split(cues, ends), summaries, strict=True)

    def _blend(self, candidates: Candidates[Tensor], said: Tensor, band: Tensor) -> tuple[Expectation, Tensor]:
        """In parts, since the blender's layers take 1.6 kB a pixel and an imputation may have a million."""
        whole: tuple[Expectation, Tensor] | None = None
        for start in range(0, len(band), PIXELS_PER_BLEND):
            part = slice(start, start + PIXELS_PER_BLEND)
            result: tuple[Expectation, Tensor] = self.network.blender(candidates.at(part), said, band[part])
            if len(band) <= PIXELS_PER_BLEND:
                return result
            whole = whole or tree_map(lambda first: first.new_empty(len(band), *first.shape[1:]), result)
            for into, own in zip(tree_leaves(whole), tree_leaves(result), strict=True):
                into[part] = own
        assert whole
        return whole

    def _quantiles(self, expectation: Expectation, levels: tuple[float, ...], steps: int) -> np.ndarray:
        """(1 + levels, pixels): the median, then each level."""
        distinct = sorted({0.5, *levels})
        values, middle = self._at_levels(expectation, distinct, steps).T.cpu().numpy(), distinct.index(0.5)
        # The flow keeps order. This keeps it through rounding too, and never moves the median.
        values[middle:] = np.maximum.accumulate(values[middle:])
        values[middle::-1] = np.minimum.accumulate(values[middle::-1])
        return values[[middle, *map(distinct.index, levels)]]

    def _paths(self, picture: MiniPicture, candidates: Candidates[Floats], expectation: Expectation) -> np.ndarray:
        """(paths, pixels). At each pixel the paths take evenly spaced quantiles, in the order that the flow gives."""
        steps, count = picture.options.steps or 1, len(candidates.locations)
        # Series that share a seed must not share their noise, or their paths would rise and fall together.
        latest = picture.pixels[~np.isnan(picture.pixels)][-256:]
        rng = np.random.default_rng([picture.seed, zlib.crc32(latest.round(2).tobytes())])
        drawn = rng.standard_normal((SHARED_NOISES + count, -(-picture.paths // 2)), np.float32).T
        # Antithetic pairs, side by side so that the first few paths are balanced too. They steady a total's quantiles.
        noise = np.stack([drawn, -drawn], 1).reshape(-1, drawn.shape[1])[: picture.paths]
        inputs = [self._tensor(candidates.pixel_cues), self._tensor(candidates.band_cues).expand(count, -1)]
        cues = torch.cat([expectation.condition, *inputs], 1)[None]
        correlated = self.network.flow.correlate(self._tensor(noise)[None], cues, [picture.periods[0]], steps)
        ordered = self._at_levels(expectation, ((np.arange(picture.paths) + 0.5) / picture.paths).tolist(), steps)
        paths = np.empty((count, picture.paths), np.float32)
        np.put_along_axis(paths, correlated[0].T.contiguous().cpu().numpy().argsort(1), ordered.cpu().numpy(), 1)
        return paths.T

    def _at_levels(self, expectation: Expectation, levels: list[float], steps: int) -> Tensor:
        stated, size = (
            torch.tensor(levels, dtype=torch.float64, device=self.device),
            max(POINTS_PER_FLOW // len(levels), 1),
        )
        parts = (expectation.at(slice(start, start + size)) for start in range(0, len(expectation.floor), size))
        return torch.cat([self.network.flow.quantiles(part, stated, steps) for part in parts])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def statements_in(pictures: Sequence[MiniPicture]) -> Floats:
    """(pictures, tokens of the vocabulary): 1 for each statement of a picture's CoT."""
    said = np.zeros((len(pictures), len(TOKENS)), np.float32)
    for row, picture in zip(said, pictures, strict=True):
        row[to_ids(picture.thought or "")] = 1
    return said


def _joined(parts: Sequence[Floats]) -> Floats:
    """A long band is painted alone, and is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _effect_rows(picture: MiniPicture, candidates: Candidates[Floats], weights: Floats) -> Floats:
    """The location of the band without its effects, and the share of the weight that the versions with them got."""
    adjusted = picture.adjusted[-1]
    in_own_sigmas = (candidates.locations[:, len(picture.adjusted)] - adjusted.intercept) / adjusted.slope
    baseline = in_own_sigmas * adjusted.unit + adjusted.intercept - adjusted.effect
    return np.stack([baseline, 1 - weights[:, 0] / weights[:, :VERSIONS].sum(1).clip(min=1e-12)], dtype=np.float32)


def _tiles(wanted_steps: np.ndarray, steps: int) -> Iterator[tuple[int, int, np.ndarray]]:
    """From the right: each tile's start and stop, and which of the wanted steps it paints."""
    if steps <= TILE:
        yield 0, steps, np.arange(len(wanted_steps))
        return
    left = len(wanted_steps)
    while left:
        stop = min(max((int(wanted_steps[left - 1]) + MARGIN) // PATCH * PATCH, TILE), steps)
        start = stop - TILE
        first = int(np.searchsorted(wanted_steps, start + MARGIN)) if start else 0
        yield start, stop, np.arange(first, left)
        left = first
