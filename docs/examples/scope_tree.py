"""Record the scopes of one block, and print their tree."""

from marked_scopes import export

import fastlsprof

with fastlsprof.Scopes() as scopes:
    export(20_000)
print(scopes.recording().report("tree"))
