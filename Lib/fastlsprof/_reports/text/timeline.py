"""What timeline=True adds to the text views."""

from collections.abc import Sequence

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import SCOPE_FILE
from fastlsprof._model.tables import FunctionTable

from .table import Column
from .units import counted, duration

ORDER = "longest_call"
NOT_RECORDED = (
    "To sort by longest call, record with fastlsprof --timeline or Profile(timeline=True)."
)


def summary(profile: ProfileData) -> str:
    """Of a profile that has a timeline."""
    is_scope = [
        track.functions.symbol[row].file == SCOPE_FILE
        for track in profile.all_tracks
        if track.spans
        for row in track.spans.function
    ]
    kept = counted(is_scope.count(False), "call")
    if scopes := sum(is_scope):
        kept += f" and {counted(scopes, 'scope')}"
    if not (threshold := profile.info.threshold):
        return f"The timeline has {kept}: none was too short to keep."
    return f"The timeline has {kept}: all that took over {duration(threshold)}."


def columns(
    functions: FunctionTable, rows: Sequence[int], order: str, blank_lines: int = 0
) -> list[Column]:
    if (longest := functions.longest_call) is None:
        return []
    cells = [duration(longest[row]) if longest[row] else "" for row in rows]
    return [Column("longest", cells + [""] * blank_lines, 0 if order == ORDER else 2)]
