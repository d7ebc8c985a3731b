"""Studies of two or more groups whose truth is known, as counts of cells. `designs.py` and `peers.py` run on them."""

from functools import cache
from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

import cellprev as cpv
from cellprev._input import Question, design_of

COHORTS = {
    "Haber": ("haber2017_intestine", "cell_type"),
    "Kang": ("kang2018_pbmc_ctrl", "cell_type"),
    "Sade-Feldman": ("sadefeldman2018_melanoma", "cell_type"),
    "Stephenson": ("stephenson2021_covid", "cell_type"),
    "Stephenson, fine": ("stephenson2021_covid", "cell_type_fine"),
    "Tirosh": ("tirosh2016_melanoma", "cell_type"),
    "van Galen": ("vangalen2019_aml", "cell_type"),
    "van Galen, malignant": ("vangalen2019_aml", "malignant"),
}
TESTS = {
    "groups": {"group_key": "group"},
    "trend": {"group_key": "age"},
    "covariate": {"design": "~ group + age", "test": "group"},
    "interaction": {"design": "~ group * visit", "test": "group:visit"},
}
RAREST = 0.005  # the rarest simulated type's share, as a multiple of the commonest one's
DONOR_CORRELATION = 0.6


class Study(NamedTuple):
    """A design. Where `spreads` and `cells` are shorter than `sizes`, their entries repeat."""

    sizes: tuple[int, ...]  # donors in each group
    spreads: tuple[float, ...] = (0.4,)  # a typical type's standard deviation in logs, if the study is simulated
    cells: tuple[int, ...] = (1000,)  # in a typical sample. A real one keeps its own, or is thinned to this many
    n_types: int = 10
    repeats: str = "none"  # "one", "some" or "all" donors are in each group; "nested" ones have three samples in one
    test: str = "groups"
    source: str = "log-normal"  # or "heavy tails", "own spreads", "Dirichlet", or a name in `COHORTS`

    def __str__(self):
        changed = {name: value for name, value in self._asdict().items() if value != self._field_defaults.get(name)}
        return ", ".join(f"{name} {value}" for name, value in changed.items()).replace(",)", ")")

    @property
    def options(self):
        return TESTS[self.test] | {"donor_key": "donor"}

    def facts(self):
        """Return a row for each sample."""
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        donor = np.arange(len(group))
        if self.test != "interaction":
            n_paired = {"one": 1, "some": min(self.sizes) // 2, "all": min(self.sizes)}.get(self.repeats, 0)
            donor[self.sizes[0] : self.sizes[0] + n_paired] = np.arange(n_paired)
        age = np.random.default_rng(0).lognormal(3.5, 0.4, len(group))[donor]
        if self.test == "covariate":
            age = age + 10 * group
        table = pd.DataFrame({"number": group, "donor": donor, "age": age})
        if self.repeats == "nested":
            table = pd.concat([table] * 3)
        if self.test == "interaction":
            table = pd.concat([table.assign(visit="before"), table.assign(visit="later")])
            if self.repeats == "none":
                table["donor"] = np.arange(len(table))
            elif self.repeats == "some":
                table = table[(table["visit"] == "before") | (table["donor"] % 3 > 0)]
        table["group"] = [f"group {number + 1}" for number in table["number"]]
        table["donor"] = pd.factorize(table["donor"])[0]
        return table.set_axis([f"s{number}" for number in range(len(table))])

    def dose(self, facts):
        """Return how much of a planted effect each sample gets."""
        if self.test == "trend":
            return (facts["age"] - facts["age"].mean()).to_numpy() / np.ptp(facts["age"])
        is_last = (facts["number"] == len(self.sizes) - 1).to_numpy()
        return 1.0 * (is_last & (facts["visit"] == "later").to_numpy() if self.test == "interaction" else is_last)

    def shares(self, folder=None):
        """Return the composition of a typical donor."""
        if self.source in COHORTS:
            counts = real_counts(folder, self.source)
            return (counts / counts.sum(1, keepdims=True)).mean(0)
        shares = np.geomspace(1, max(RAREST, 2.0 ** (1 - self.n_types)), self.n_types)
        return shares / shares.sum()

    def counts(self, facts, rng, effects=None, folder=None):
        """Draw a data set, `(n_samples, n_types)`. `effects` are the types' planted log fold changes."""
        planted = 0 if effects is None else np.outer(self.dose(facts), effects)
        cells = np.resize(self.cells, len(self.sizes))[facts["number"]]
        if self.source in COHORTS:
            return _drawn_from_cohort(real_counts(folder, self.source), facts, planted, cells, rng)
        weights = np.exp(self._log_abundances(facts, rng) + planted)
        n_cells = (cells * rng.lognormal(0, 0.3, len(facts))).astype(int)
        return rng.multinomial(n_cells, weights / weights.sum(1, keepdims=True))

    def _log_abundances(self, facts, rng):
        shares = self.shares()
        spreads = np.resize(self.spreads, len(self.sizes))[facts["number"], None]
        shape = len(facts), self.n_types
        if self.source == "Dirichlet":  # in which a type of 10% has the spread, and rarer ones have more
            return np.log(rng.gamma(np.broadcast_to(10 * shares / spreads**2, shape)) + 1e-30)
        draw = (
            (lambda: rng.standard_t(3, shape) / 1.3) if self.source == "heavy tails" else lambda: rng.normal(size=shape)
        )
        noise = DONOR_CORRELATION**0.5 * draw()[facts["donor"]] + (1 - DONOR_CORRELATION) ** 0.5 * draw()
        if self.source == "own spreads":  # in which a type may vary much in one group, and little in the other
            spreads = spreads * rng.lognormal(0, 0.4, (len(self.sizes), self.n_types))[facts["number"]]
        logs = np.log(shares) + spreads * rng.lognormal(0, 0.3, self.n_types) * noise
        # What is not tested has effects of its own.
        if self.test == "covariate":
            logs += np.outer(facts["age"] - facts["age"].mean(), rng.normal(0, 0.02, self.n_types))
        if self.test == "interaction":
            logs += np.outer(facts["number"], rng.normal(0, 0.5, self.n_types))
            logs += np.outer(facts["visit"] == "later", rng.normal(0, 0.5, self.n_types))
        return logs


@cache
def real_counts(folder, name):
    """Return the labelled cells of each donor's largest sample."""
    file, column = COHORTS[name]
    obs = ad.read_h5ad(folder / f"{file}.h5ad", backed="r").obs
    largest = obs.groupby("donor", observed=True)["sample"].agg(lambda samples: samples.value_counts().idxmax())
    obs = obs[obs["sample"].isin(largest)]
    labels = obs[column] == "malignant" if column == "malignant" else obs[column]
    return pd.crosstab(obs["donor"], labels).to_numpy()


def _drawn_from_cohort(cohort, facts, planted, cells, rng):
    """Draw donors at random, and deal each one's cells out to its samples. An effect is planted by thinning."""
    counts = np.zeros((len(facts), cohort.shape[1]), int)
    for donor, row in enumerate(rng.permutation(cohort)[: facts["donor"].max() + 1]):
        samples = np.flatnonzero(facts["donor"] == donor)
        counts[samples] = rng.multinomial(row, np.full(len(samples), 1 / len(samples))).T
    chances = np.exp(planted - np.max(planted, axis=0)) if np.ndim(planted) else 1
    counts = rng.binomial(counts, chances)
    counts = rng.binomial(counts, np.minimum(1, cells / counts.sum(1).clip(1))[:, None])
    counts[counts.sum(1) == 0, cohort.sum(0).argmax()] = 1  # a sample has a cell
    return counts


def as_cells(counts, facts, guesses=None):
    """Return an AnnData without genes. `guesses`, `(n_samples, n_types, n_types)`, splits each count by prediction."""
    guesses = counts[..., None] * np.eye(counts.shape[1], dtype=int) if guesses is None else guesses
    sample, truth, guess = (np.repeat(index.ravel(), guesses.ravel()) for index in np.indices(guesses.shape))
    types = [f"type {number:02}" for number in range(counts.shape[1])]
    obs = facts.astype({name: "category" for name in ("group", "visit") if name in facts}).iloc[sample]
    obs = obs.assign(
        sample=pd.Categorical.from_codes(sample, facts.index),
        cell_type=pd.Categorical.from_codes(truth, types),
        guess=pd.Categorical.from_codes(guess, types),
    )
    return ad.AnnData(obs=obs.set_axis(np.arange(len(obs)).astype(str)))


def leaky_guesses(counts, rng, leak=0.25):
    """Classify cells. Each type loses about `leak` to a neighbour, more or less in each sample, and 2% to any type."""
    n_samples, n_types = counts.shape
    neighbours = np.eye(n_types)[np.minimum(np.arange(n_types) ^ 1, n_types - 1)]
    odds = leak / (1 - leak) * rng.lognormal(0, 0.2, (n_samples, n_types, 1))
    rates = 0.98 * (np.eye(n_types) + odds * neighbours) / (1 + odds) + 0.02 / n_types
    return rng.multinomial(counts, rates)


def leaky_reference(study, rng, n_donors=6):
    """Fit a reference to further simulated donors, who are labelled."""
    donors = study._replace(sizes=(n_donors,), repeats="none", test="groups")
    facts = donors.facts()
    counts = donors.counts(facts, rng)
    atlas = as_cells(counts, facts, leaky_guesses(counts, rng))
    return cpv.tl.fit_reference(atlas, sample_key="sample", label_key="cell_type", prediction_key="guess")


def exact_tests(study, n_runs, *, seed, effects=None, folder=None):
    """Yield the tests of `tl.compare` on data sets with exact labels. It is run on counts, which is far quicker."""
    rng = np.random.default_rng(seed)
    facts = study.facts()
    design = design_of(facts, Question(**study.options))
    contrasts = design.contrast_rows[: len(design.contrasts)]
    for _ in range(n_runs):
        counts = study.counts(facts, rng, effects, folder).astype(float)
        has_cells = counts.any(0)
        if has_cells.sum() > 1:
            yield cpv.core.log_ratio_effects(counts[:, has_cells], design.replicates, contrasts).effects.among(
                has_cells
            )
