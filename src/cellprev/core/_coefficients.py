"""The log of the coefficient of `z ** count` in the product of `(1 - chances * z) ** -shapes`, in two ways.

Up to a known factor, that is the chance that negative binomial variables add up to `count`.
"""

import numpy as np

from .._compiling import ARITHMETIC, compiled

RESCALE_ABOVE = 1e100
LOG_PRECISION = 30.0  # the integral leaves out a share of about `exp(-LOG_PRECISION)`
FEWEST_NODES = 15
STEPS_PER_TERM = 3  # of the recursion, which take as long as one type at one node of the integral


@compiled(**ARITHMETIC)
def by_recursion(shapes: np.ndarray, chances: np.ndarray, count: int) -> float:
    """Use Panjer's recursion: `n * c[n]` is the sum of `shapes * chances ** j * c[n - j]` over the types and over j.

    Its terms are positive, so no digits are lost. It takes four coefficients at a time, for speed.
    """
    tails = np.zeros(len(shapes))  # each type's sum so far
    moment1 = moment2 = moment3 = moment4 = 0.0
    for label in range(len(shapes)):
        chance = chances[label]
        moment1 += shapes[label] * chance
        moment2 += shapes[label] * chance**2
        moment3 += shapes[label] * chance**3
        moment4 += shapes[label] * chance**4
    c0 = 1.0
    log_scale = 0.0
    for done in range(0, count, 4):
        sum1 = sum2 = sum3 = sum4 = 0.0
        for label in range(len(shapes)):
            chance = chances[label]
            term = shapes[label] * chance * tails[label]
            sum1 += term
            sum2 += term * chance
            sum3 += term * chance**2
            sum4 += term * chance**3
        c1 = (sum1 + moment1 * c0) * (1 / (done + 1))
        c2 = (sum2 + moment2 * c0 + moment1 * c1) * (1 / (done + 2))
        c3 = (sum3 + moment3 * c0 + moment2 * c1 + moment1 * c2) * (1 / (done + 3))
        c4 = (sum4 + moment4 * c0 + moment3 * c1 + moment2 * c2 + moment1 * c3) * (1 / (done + 4))
        if count - done <= 4:
            return log_scale + np.log((c1, c2, c3, c4)[count - done - 1])
        scale = 1.0
        if not 1 / RESCALE_ABOVE < c4 < RESCALE_ABOVE:
            log_scale += np.log(c4)
            scale = 1 / c4
        for label in range(len(shapes)):
            chance = chances[label]
            tails[label] = scale * chance * (c3 + chance * (c2 + chance * (c1 + chance * (c0 + tails[label]))))
        c0 = scale * c4
    return 0.0


@compiled(**ARITHMETIC)
def by_integration(shapes: np.ndarray, chances: np.ndarray, count: int, divisor: float) -> float:
    """Invert the sum's characteristic function, with the chances over a `divisor` that makes `count` likely.

    This takes as long for any count. It gives NaN where the recursion would be quicker.
    """
    n_affordable = count // (STEPS_PER_TERM * len(chances))
    if n_affordable < FEWEST_NODES:
        return np.nan
    odds = np.empty(len(chances))
    log_factor = count * np.log(divisor)
    mean = variance = longest_tail = 0.0
    for label in range(len(chances)):
        odds[label] = chances[label] / (divisor - chances[label])
        log_factor += shapes[label] * np.log1p(odds[label])
        mean += shapes[label] * odds[label]
        variance += shapes[label] * odds[label] * (1 + odds[label])
        longest_tail = max(longest_tail, 1 + odds[label])
    # The trapezoid rule adds the chances of the counts that lie a period away, which Bernstein's inequality bounds.
    period = int(abs(mean - count) + np.sqrt(2 * LOG_PRECISION * variance) + LOG_PRECISION * longest_tail) + 1
    total = 1.0
    for node in range(1, min(n_affordable, period // 2)):
        angle = 2 * np.pi * node / period
        sine = np.sin(angle)
        versine = 2 * np.sin(angle / 2) ** 2
        log_size = 0.0
        phase = -count * angle
        for label in range(len(chances)):
            log_size -= shapes[label] * np.log1p(2 * odds[label] * (1 + odds[label]) * versine) / 2
            phase += shapes[label] * np.arctan(odds[label] * sine / (1 + odds[label] * versine))
        total += 2 * np.exp(log_size) * np.cos(phase)
        if log_size < -LOG_PRECISION:  # and it only falls from here
            return log_factor + np.log(total / period)
    return np.nan
