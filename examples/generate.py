"""Writes the example table beside this file: two shops' daily sales, with a few days missing."""

from pathlib import Path

import numpy as np
import pandas as pd

days, noise = pd.date_range("2026-01-05", periods=112), np.random.default_rng(0)
week = np.array([0.9, 0.85, 0.9, 1.0, 1.25, 1.5, 0.6])[days.day_of_week] * np.linspace(1, 1.15, len(days))
sales = pd.concat(
    pd.DataFrame({"unique_id": shop, "ds": days, "y": (level * week * noise.normal(1, 0.04, len(days))).round(1)})
    for shop, level in (("north", 1200), ("south", 700))
).reset_index(drop=True)
sales.loc[[60, 61, 62, 190], "y"] = np.nan
sales.to_csv(Path(__file__).with_name("sales.csv"), index=False)
