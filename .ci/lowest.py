"""Print pip constraints that hold each of cellprev's dependencies at the lower bound in pyproject.toml."""

import sys
import tomllib
from pathlib import Path

pyproject = Path(__file__).parents[1] / "pyproject.toml"
for requirement in tomllib.loads(pyproject.read_text("utf-8"))["project"]["dependencies"]:
    name, _, bound = requirement.partition(">=")
    if not bound:
        sys.exit(f"{requirement!r} in pyproject.toml needs a lower bound.")
    print(f"{name}=={bound}")
