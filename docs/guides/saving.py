"""Write a guide's figures and tables where its page includes them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import cellprev as cpv


class Saver(NamedTuple):
    guide: str
    folder: Path = Path(__file__).parents[1] / "_static" / "guides"

    def figure(self, axes, name):
        cpv.report.write_figure(np.ravel(axes)[0].figure, self.folder / f"{self.guide}_{name}.png")

    def table(self, table, name):
        rounded = table.map(lambda value: float(f"{value:.2g}") if isinstance(value, float) else value)
        cpv.report.write_csv(rounded, self.folder / f"{self.guide}_{name}.csv")

    def scores(self, table, name):
        """Summarise estimates that stand beside their truth."""
        scores = {
            "Mean error, in points": 100 * (table["estimate"] - table["truth"]).abs(),
            "Mean width, in points": 100 * (table["upper"] - table["lower"]),
            "95% intervals that held, %": 100 * table["truth"].between(table["lower"] - 1e-3, table["upper"] + 1e-3),
        }
        means = table[["method"]].assign(**scores).groupby("method", sort=False, as_index=False).mean()
        self.table(means.rename(columns={"method": "Method"}), name)
