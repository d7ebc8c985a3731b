"""Colours for cell types: as distinct as their number allows, and shades of one hue within a lineage."""

import colorsys
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from .._input import obs
from .._result import NOT_IN_REFERENCE

NOVEL_COLOUR = "#d9d9d9"
LIGHTNESS = 0.35, 0.9  # in Oklab: neither black nor lost against the page
MAX_CHROMA = 0.22  # beyond which a colour glares
SHADES = 0.27, 0.82  # lightness in HLS
HUE_SWING = 0.015  # between neighbouring shades, so that many of one hue still differ
SPACED_HUES = [0, 1, 2, 4, 3, 9, 8, 6, 5, 7]  # of Matplotlib's ten, so that the first few differ in all their shades
TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def oklab(rgb: np.ndarray) -> np.ndarray:
    """Return coordinates in which distance is how different two colours look."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    return np.cbrt(linear @ TO_CONES.T) @ TO_OKLAB.T


@cache
def palette(n_colours: int) -> tuple[str, ...]:
    """Start with Matplotlib's ten, and add each time the colour that is furthest from all before it."""
    chosen = list(colormaps["tab10"](range(10))[:, :3])
    candidates = np.array(list(product(np.linspace(0.05, 0.95, 11), repeat=3)))
    points = oklab(candidates)
    lightness, chroma = points[:, 0], np.hypot(points[:, 1], points[:, 2])
    is_usable = (lightness > LIGHTNESS[0]) & (lightness < LIGHTNESS[1]) & (chroma < MAX_CHROMA)
    candidates, points = candidates[is_usable], points[is_usable]
    taken = oklab(np.array([*chosen, to_rgb(NOVEL_COLOUR)]))
    distance = np.linalg.norm(points[:, None] - taken, axis=2).min(1)
    while len(chosen) < n_colours:
        best = distance.argmax()
        chosen.append(candidates[best])
        distance = np.minimum(distance, np.linalg.norm(points - points[best], axis=1))
    return tuple(to_hex(tuple(colour)) for colour in chosen[:n_colours])


def _shades(colour: str, n_shades: int) -> list[str]:
    """Return shades from dark to light. Where there are many, the darker and the lighter half take turns."""
    if n_shades == 1:
        return [colour]
    hue, _, saturation = colorsys.rgb_to_hls(*to_rgb(colour))
    margin = 0.25 / n_shades
    levels = np.linspace(SHADES[0] + margin, SHADES[1] - margin, n_shades)
    hues = (hue + HUE_SWING * (-1) ** np.arange(n_shades) * (n_shades > 4)) % 1
    shades = [to_hex(colorsys.hls_to_rgb(*shade, saturation)) for shade in zip(hues, levels, strict=True)]
    half = (n_shades + 1) // 2
    return shades if n_shades <= 4 else [shades[place // 2 + half * (place % 2)] for place in range(n_shades)]


def _with_novel_grey(names: Sequence[str], hues: Sequence[str]) -> list[str]:
    return [NOVEL_COLOUR if name == NOT_IN_REFERENCE else hue for name, hue in zip(names, hues, strict=False)]


def lineage_colours(lineages: Sequence[str]) -> tuple[list[str], list[str]]:
    """Given each type's lineage, return each type's shade, and the colour of its lineage."""
    codes, names = pd.factorize(np.asarray(lineages))
    all_hues = palette(max(len(names), len(SPACED_HUES)))
    hues = _with_novel_grey(names, [*(all_hues[place] for place in SPACED_HUES), *all_hues[len(SPACED_HUES) :]])
    shades = [iter(_shades(hue, size)) for hue, size in zip(hues, np.bincount(codes).tolist(), strict=True)]
    return [next(shades[code]) for code in codes], [hues[code] for code in codes]


def colours(adata: AnnData, key: str | None, names: Sequence[str]) -> list[str]:
    """Return a colour for each name, from `uns[key + "_colors"]` where that has one."""
    defaults = _with_novel_grey(names, palette(len(names)))
    saved = adata.uns.get(f"{key}_colors", ())
    if key not in adata.obs or not len(saved):
        return defaults
    categories = pd.Categorical(obs.column(adata, str(key), "color")).categories
    saved = np.asarray(saved).tolist()
    positions = obs.positions(names, categories[: len(saved)])
    return [to_hex(saved[place]) if place >= 0 else default for place, default in zip(positions, defaults, strict=True)]
