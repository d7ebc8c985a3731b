"""Which group is named like a control."""

import re
from collections.abc import Sequence

from . import obs

TIME = r"(day|d|week|wk|w|month|hour|hr|h|time|t|visit|v)s?"
# From the surest kind of name to the least sure. "Pre" alone is a control, but "pre-eclampsia" is not.
CONTROLS = [
    r"(healthy )?(controls?|ctrl|ctl|cntrl)",
    r"healthy|normal|hc|hd|wt|wild ?type|placebo|vehicle|veh|mock|sham|dmso|pbs|naive|none|baseline|before|screening",
    r"(un|non? ?|not )(treated|treatment|stim|stimulated|infected|affected|exposed|inflamed|lesional)",
    rf"pre ?(treatment|therapy|tx|op|dose|infusion)?|{TIME} ?0+|0+ ?{TIME}",
    r"(?!.*\b(non?|not|post|poor|positive)\b).*\b(controls?|ctrl|healthy|normal|wt|placebo|vehicle|mock|sham|untreated)\b.*",
]


def control(names: Sequence[str]) -> int:
    """Return the place of the group that is named most like a control, or else of the first."""
    spellings = [re.sub(r"[\W_]+", " ", name).strip() for name in obs.folded(names)]
    matches = (place for pattern in CONTROLS for place, name in enumerate(spellings) if re.fullmatch(pattern, name))
    return next(matches, 0)
