"""The schema of Android's Neural Networks API, in the codes of its trace marks."""

from typing import Any

NAME = "nnapi"

RULES: dict[str, Any] = {
    # Application, runtime, IPC, driver and CPU; then utility and ignored.
    "layers": {"LA": ["LR"], "LR": ["LI", "LC"], "LI": ["LD"], "LD": [], "LC": []},
    "transparent_layers": ["LU", "LX"],
    "phases": {
        "PO": ["PI", "PP", "PC", "PE", "PT", "PWU", "PBM"],  # overall
        "PI": [],  # initialisation
        "PP": [],  # preparation
        "PC": [],  # compilation
        "PWU": ["PE"],  # warm-up
        "PBM": ["PE"],  # benchmark
        "PE": [],  # execution
        "PT": [],  # termination
    },
    # Input and output, transformation, computation, results.
    "subphases": {"PE": ["PIO", "PTR", "PCO", "PR"]},
    "inheriting_phases": ["PU"],
    "detached_phases": ["PI"],
    "loose_layers": {"LA": ["LR", "LI"]},
    "firm_phases": ["PO", "PE"],
}
