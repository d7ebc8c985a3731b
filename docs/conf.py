"""Sphinx settings."""

import cellprev

project = "cellprev"
author = "The cellprev developers"
release = cellprev.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute"]
default_role = "literal"
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False

autodoc_typehints = "description"
autodoc_member_order = "bysource"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
napoleon_use_rtype = False
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"


def _prose_returns(_app, _what, _name, _obj, _options, lines):
    """Napoleon would read each line of a Returns section as a type, so that section is kept as prose."""
    for number in range(len(lines) - 1):
        if lines[number] == "Returns" and set(lines[number + 1]) == {"-"}:
            lines[number : number + 2] = ["Result", "------"]


napoleon_custom_sections = ["Result"]


def setup(app):
    app.connect("autodoc-process-docstring", _prose_returns, priority=100)
