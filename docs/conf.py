"""Sphinx's settings for the manual."""

import fastlsprof

project = "fastlsprof"
release = fastlsprof.__version__

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
