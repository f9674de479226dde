"""The manual as a site. Its source is the whole checkout, so links work there as they do here."""

import sys
from importlib.metadata import version as installed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project, release = "bayesmodels", installed("bayesmodels")
extensions = [
    "myst_nb",
    "sphinx_external_toc",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "reference",
]
include_patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb"]
external_toc_path = "docs/site/contents.yml"
highlight_language = "none"  # of blocks that name no language

myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` runs them, and so do the tests

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = smartquotes = False

html_theme, html_title = "furo", project
html_show_copyright = html_copy_source = False
