"""A bundle has none of the installers' records, so list the libraries while it is being built."""

import os
import sys

from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from fastlsprof._readout.installed import BUNDLE_RECORD, installed_in

_record = os.path.join(CONF["workpath"], BUNDLE_RECORD)
with open(_record, "w", encoding="utf-8") as _file:
    _file.write("\n".join(sorted({part for path in sys.path for part in installed_in(path)})))

datas = [(_record, "."), *collect_data_files("fastlsprof")]
# PyInstaller cannot see deferred imports. The integrations would draw in pytest and IPython.
hiddenimports = collect_submodules(
    "fastlsprof",
    lambda name: not any(tool in name for tool in ("pytest", "ipython", "pyinstaller")),
)
