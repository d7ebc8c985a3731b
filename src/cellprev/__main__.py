"""`python -m cellprev`."""

from .cli import main

main()
