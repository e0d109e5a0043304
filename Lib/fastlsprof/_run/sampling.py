"""A sample holds the whole stack, so what launched the program has to be taken out of it."""

import os
import warnings
from collections.abc import Callable

from fastlsprof._derive import part_from_lines
from fastlsprof._recording import Recording
from fastlsprof._run.target import launch
from fastlsprof._sampler import Sampler
from fastlsprof._tables import ROOT, LineTable, Part, Site, add_trees, floats, integers

_LAUNCH = launch.__code__
# What starts and stops a run. The rest of the package, such as Profile.runcall or a scope's
# wrapper, runs only because the program calls it, and is a part of the program.
_OUR_FILES = os.path.dirname(_LAUNCH.co_filename) + os.sep, Sampler.disable.__code__.co_filename


def samples_of_program(read: Callable[[], Recording]) -> Recording:
    """Raises no warning in the program's name: the recording's notes say the same."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        recording = read()
    return Recording(filter(None, map(without_our_frames, recording._parts)), recording._info)


def without_our_frames(part: Part) -> Part | None:
    """What `launch` runs moves to the root, and samples in our own code go. None if all do."""
    sites, lines = part.functions.site, part.lines
    assert lines is not None
    stands_for: list[int | None] = [0]  # for each node: itself, the root, or nothing
    for node in range(1, len(lines.parent)):
        site, above = sites[lines.function[node]], stands_for[lines.parent[node]]
        launches = site.file == _LAUNCH.co_filename and site.plain_name == _LAUNCH.co_name
        if launches or (above == 0 and _runs_a_module(site)):
            stands_for.append(0)
        else:
            stands_for.append(None if above is None or site.file.startswith(_OUR_FILES) else node)

    own = lines.calls.tolist()
    samples, time = [0] * len(own), [0.0] * len(own)
    for node in range(len(own) - 1, 0, -1):
        own[lines.parent[node]] -= lines.calls[node]
        if stands_for[node] == node:
            samples[node] += own[node]
            time[node] += lines.self_time[node]
            parent = stands_for[lines.parent[node]] or 0
            samples[parent] += samples[node]
            time[parent] += time[node]
    if not samples[0]:
        return None

    kept = [node for node in range(1, len(own)) if samples[node]]
    rows = {node: row for row, node in enumerate([0, *kept])}
    used = {old: new for new, old in enumerate(dict.fromkeys(lines.function[n] for n in kept))}
    table = LineTable(
        integers([-1, *(rows[stands_for[lines.parent[node]] or 0] for node in kept)]),
        integers([ROOT, *(used[lines.function[node]] for node in kept)]),
        integers(lines.line[node] for node in rows),
        integers(samples[node] for node in rows),
        floats(lines.self_time[node] for node in rows),
        floats(time[node] for node in rows),
    )
    table = add_trees([table], [list(range(len(used)))])  # the new roots may be alike
    return part_from_lines(part.name, [sites[row] for row in used], table)


def _runs_a_module(site: Site) -> bool:
    in_runpy = site.file == "<frozen runpy>" or os.path.basename(site.file) == "runpy.py"
    return in_runpy and site.plain_name in ("_run_module_as_main", "_run_code")
