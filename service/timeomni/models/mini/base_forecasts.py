"""Base forecasts: cheap estimates of every pixel. The mixer learns how to weigh them, and need not learn to copy.

A name such as `season+level:cycle` says what is added up, and over how far a stretch the last part is averaged:

    last    the nearest observed value        cycle   whole cycles, and at least eight steps
    short   a sixth of that                   long    four times that
    second  the second cycle                  all     the whole band
"""

from collections.abc import Callable

import numpy as np

from timeomni.arrays import Floats, Mask
from timeomni.models.mini.band_batch import BandBatch, Parts
from timeomni.models.mini.neighbours import ALL, Reach
from timeomni.models.mini.warp import Warp

Named = dict[str, Floats]  # each array is (bands, steps)

# The weights take them in this order.
BASE_FORECASTS = (
    *("level:last", "level:last+bend", "level:3", "level:cycle", "median:7"),
    *("season+level:last", "season+level:short", "season+level:cycle", "season+level:long"),
    *("season+clipped level:cycle", "season+clipped level:all", "season+median:15", "resized season+level:cycle"),
    *("late season+level:last", "late season+level:cycle"),
    *("both seasons+level:last", "both seasons+level:cycle", "both seasons+level:second"),
    *("smooth season+level:last", "smooth season+level:cycle", "season+smooth second+level:long"),
    *("season+trend:short", "season+trend:cycle", "season+trend:long", "season+trend:all"),
    *("row trend:3", "row trend:all", "row:last", "row median:5", "row low", "row median:15", "row high"),
    "row median+level:short",
    *("joint row:last", "joint row median:3", "joint row median:7"),
    *("joint row median+level:last", "joint row median+level:cycle"),
    *("quick fit+level:last", "quick fit+season+level:last"),
    *("slow fit+season+level:last", "slow fit+season+level:cycle", "slow fit+season+level:long"),
    *("slow fit+both seasons+level:last", "slow fit+both seasons+level:second"),
    *("best blend", "centre", "floor"),
)
CORRECTIONS = (
    *("season", "smooth second", "resizing:cycle", "resizing:long", "last cycle's miss"),
    *("drift:short", "drift:cycle", "drift:long", "drift:all", "bend"),
)
_SEASONAL = slice(BASE_FORECASTS.index("season+level:last"), BASE_FORECASTS.index("row trend:3"))
_BEND = 0.45  # of a cubic's bend inside a gap; all of it overshoots on noisy series


class BaseForecaster:
    def __init__(self, batch: BandBatch, is_forecast: Mask) -> None:
        self.batch = batch
        # A forecast sees only the past. Estimated likewise, observed pixels show how far to trust each base forecast.
        self.in_time, self.in_row, self.in_joint_row = (
            axis.looking_back(is_forecast) for axis in (batch.in_time, batch.in_row, batch.in_joint_row)
        )
        long = 4 * batch.span
        self.reaches: dict[str, Reach] = {
            "last": 1,
            "short": np.maximum(batch.span // 6, 3),
            "cycle": batch.span,
            "long": long,
            "second": np.maximum(batch.periods[:, 1:], long),
            "all": ALL,
        }

    def stacked(self, regressions: Floats, is_regressed: Mask) -> tuple[Floats, Floats]:
        """The base forecasts, and the corrections that may be added to their mix. Each is (names, bands, steps)."""
        values = self.batch.values
        # Each group goes to its place as soon as it is made, since those of a long band take 200 MB in all.
        stacked = np.empty((len(BASE_FORECASTS), *values.shape), np.float32)
        forecasts = dict(zip(BASE_FORECASTS, stacked, strict=True))

        def store(group: Named) -> None:
            for name, forecast in group.items():
                forecasts[name][:] = forecast

        corrections = self._seasonal(stacked[_SEASONAL])
        store(self._rows())
        last, nearby, local = self.in_time.means(values, 1, 3, self.batch.span)
        bend = self.in_time.drifts(values, 1)[0]
        levels = {
            "level:last": last,
            "level:last+bend": last + _BEND * bend,
            "level:3": nearby,
            "level:cycle": local,
            "median:7": self.in_time.median(values, 7),
            "centre": np.zeros_like(values),
            "floor": np.broadcast_to(self.batch.floor, values.shape),
        }
        store(levels)
        store(self._with_regressions(forecasts.__getitem__, regressions, is_regressed))
        blended = (
            *("level:3", "season+level:last", "late season+level:last", "both seasons+level:last"),
            *("quick fit+level:last", "quick fit+season+level:last"),
        )
        store({"best blend": self._best_blend(last, [last + bend, *(forecasts[name] for name in blended)])})
        corrections["bend"] = bend
        return stacked, np.stack([corrections[name] for name in CORRECTIONS])

    def _levelled(self, name: str, values: Floats, pattern: Floats, *reaches: str) -> Named:
        """The pattern, moved to the level of the neighbours at each reach."""
        levels = self.in_time.means(values - pattern, *(self.reaches[reach] for reach in reaches))
        return {f"{name}:{reach}": pattern + level for reach, level in zip(reaches, levels, strict=True)}

    def _seasonal(self, out: Floats) -> Named:
        """Fills `out` with the forecasts of a season plus a level, and returns their corrections.

        They are worked out on the warped scale, where seasons that multiply add.
        """
        batch, warp = self.batch, Warp(self.batch)
        values, parts = warp.values, Parts(batch, warp.values)
        season, (first, second) = parts.season, batch.periods.T[:, :, None]
        forecasts = self._levelled("season+level", values, season, "last", "short", "cycle", "long")
        plain = forecasts["season+level:cycle"]
        # A long cycle that has come round only a few times is noisy, unless neighbouring rows are pooled.
        smooth = batch.in_row.mean(batch.in_time.mean(parts.swings, np.maximum(first // 24, 1)), ALL)
        smooth_swings = batch.in_time.mean(parts.second_swings, np.maximum(second // 40, 1))
        smooth_second = batch.in_second_row.mean(smooth_swings, ALL)
        corrections = self._resizings(parts, "cycle", "long") | {
            "season": season,
            "smooth second": smooth_second,
            "last cycle's miss": self.in_row.mean(values - plain, 1),
        }
        both = season + parts.second_season
        forecasts |= {
            **self._levelled("season+clipped level", batch.reined_in(values, plain), season, "cycle", "all"),
            **self._levelled("late season+level", values, self.in_row.mean(parts.swings, 3), "last", "cycle"),
            **self._levelled("both seasons+level", values, both, "last", "cycle", "second"),
            **self._levelled("smooth season+level", values, smooth, "last", "cycle"),
            **self._levelled("season+smooth second+level", values, season + smooth_second, "long"),
            "season+median:15": season + self.in_time.median(parts.adjusted, 15),
            "resized season+level:cycle": plain + corrections["resizing:cycle"],
        }
        reaches = ("short", "cycle", "long", "all")
        drifts = self.in_time.drifts(parts.adjusted, *(self.reaches[reach] for reach in reaches))
        for reach, drift in zip(reaches, drifts, strict=True):
            start = forecasts["season+clipped level:all" if reach == "all" else f"season+level:{reach}"]
            forecasts[f"season+trend:{reach}"], corrections[f"drift:{reach}"] = start + drift, drift

        names = BASE_FORECASTS[_SEASONAL]
        warp.undo(np.stack([forecasts.pop(name) for name in names], out=out))
        slope = warp.slope_at(out[names.index("season+level:cycle")])
        return {name: correction * slope for name, correction in corrections.items()}

    def _resizings(self, parts: Parts, *reaches: str) -> Named:
        """What the season gains by taking the size that it has nearby: a local regression of the swings on it."""
        power, spans = parts.season**2, [self.reaches[reach] for reach in reaches]
        ridge = 0.05 * self.batch.average(power) + 1e-6
        excesses = self.in_time.means((parts.swings - parts.season) * parts.season, *spans)
        return {
            f"resizing:{reach}": parts.season * (excess / (near + ridge)).clip(-1, 3)
            for reach, excess, near in zip(reaches, excesses, self.in_time.means(power, *spans), strict=True)
        }

    def _rows(self) -> Named:
        """What this moment of the cycle usually holds. Medians pass over holidays and bursts."""
        values, in_row, in_joint_row = self.batch.values, self.in_row, self.in_joint_row
        low, typical, high = in_row.quantiles(values, 15, 0.15, 0.5, 0.85)
        jointly_typical = in_joint_row.median(values, 7)
        last, late, overall = in_row.means(values, 1, 3, ALL)
        late_drift, overall_drift = in_row.drifts(values, 3, ALL)
        return {
            "row trend:3": late + late_drift,
            "row trend:all": overall + overall_drift,
            "row:last": last,
            "row median:5": in_row.median(values, 5),
            "row low": low,
            "row median:15": typical,
            "row high": high,
            **self._levelled("row median+level", values, typical, "short"),
            "joint row:last": in_joint_row.mean(values, 1),
            "joint row median:3": in_joint_row.median(values, 3),
            "joint row median:7": jointly_typical,
            **self._levelled("joint row median+level", values, jointly_typical, "last", "cycle"),
        }

    def _with_regressions(self, plain: Callable[[str], Floats], regressions: Floats, is_regressed: Mask) -> Named:
        """Follow the other variates, and estimate only what they leave. A band that has none gets the plain twin."""
        twins = {name: plain(name.partition("fit+")[2]) for name in BASE_FORECASTS if "fit+" in name}
        if not is_regressed.any():
            return twins
        values, quick, slow = self.batch.values, regressions[:, 0], regressions[:, 1]
        quick_season, rest = Parts(self.batch, values - quick).season, Parts(self.batch, values - slow)
        both = slow + rest.season + rest.second_season
        fitted = {
            **self._levelled("quick fit+level", values, quick, "last"),
            **self._levelled("quick fit+season+level", values, quick + quick_season, "last"),
            **self._levelled("slow fit+season+level", values, slow + rest.season, "last", "cycle", "long"),
            **self._levelled("slow fit+both seasons+level", values, both, "last", "second"),
        }
        return {name: np.where(is_regressed, fitted[name], twin) for name, twin in twins.items()}

    def _best_blend(self, base: Floats, others: list[Floats]) -> Floats:
        """The blend that best predicts each observed pixel from its neighbours, which is what a short gap needs."""
        batch = self.batch
        regressors, misses = np.stack(others, axis=1) - base[:, None], batch.values - base
        # Large misses count for less, as in a fit of absolute errors.
        weights = batch.observed / (np.abs(misses) + batch.average(np.abs(misses)) + 1e-6)
        weighted = (regressors * weights[:, None]).astype(np.float64)
        gram = weighted @ regressors.mT
        gram += np.eye(len(others)) * (gram * (0.01 + 8 / batch.count[..., None]) + 1e-4)
        shares = np.linalg.solve(gram, weighted @ misses[..., None])
        blend: Floats = base + (shares.astype(np.float32).mT @ regressors)[:, 0]
        return blend
