"""Android's systrace and atrace text: the marks of programs, among the kernel's own events."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from fastlsprof._analysis.layers import nnapi
from fastlsprof._model.columns import floats, integers, totals
from fastlsprof._model.data import SCOPES, Info, Note, ProfileData
from fastlsprof._model.symbols import Symbol, scope_symbol
from fastlsprof._model.tables import ROOT, TreeTable
from fastlsprof._model.tracks import Track, TrackId
from fastlsprof._model.trees import track_from_tree
from fastlsprof._output.native.checks import BadFile, require

from .text import bad_line, check_length

MAX_DEPTH = 10_000
MAX_NODES = 1_000_000
MAX_THREADS = 32_768
MAX_NAMES = 2**26  # characters, in all the different names together
MAX_TASK_NAME = 256
MAX_EVENT = 4096  # characters in the further lines of an event, which the kernel keeps in one page

_NANOSECONDS = 10**9
_MARK = "tracing_mark_write"
_MARKS = _MARK, "0", "print"  # the second where the kernel hides its own symbols

# A task's name can hold anything, so this finds what follows it. It starts at a hyphen, holds
# none before its end, and never gives back what it has matched: searching is linear.
_TASK = r"-(?P<thread>\d{1,10}+)\s++(?:\(\s*+(?:\d{1,10}+|-{1,10}+)\s*+\)\s*+)?\[\d{1,6}+\]"
_EVENT = re.compile(
    _TASK + r"\s++(?:\S{4,8}+(?<!:)\s++)?(?P<seconds>\d{1,12}+)\.(?P<fraction>\d{1,9}+):\s*+",
    re.ASCII,
)
_BROKEN_EVENT = re.compile(f"{_TASK}|{_MARK}:", re.ASCII)
_BEGIN = re.compile(r"B\|\d++\|", re.ASCII)
_TAGS = re.compile(r"(?:\[(SW|SUB)\])?(?:\[NN_([A-Z0-9]{1,8}+)_([A-Z0-9]{1,8}+)\])?")
_LOST = re.compile(r"CPU:\d++ \[LOST (?:\d++ )?EVENTS\]")
_BANNERS = ("capturing trace...", "TRACE:")  # what atrace prints before the trace
_DONE = "done"  # ends the first banner, and stands alone after --async_stop or --async_dump
_ZLIB = "x\\x9c"  # as the start of such a stream is decoded

# The page that systrace saves has its viewer, and then a script element for each source of data.
_OPENING = '<script class="trace-data" type="application/text">'
# Nothing is escaped, so a mark's name can hold this tag too. The real tag is indented.
_CLOSING = re.compile(r"^\s*+</script>|  </script>\s*+$")
_COMPRESSED = '<script id="viewer-data"'

_NOTES = {
    "unopened": (
        "The trace starts in the middle of {number} scope{s}, left out for want of a start."
    ),
    "unclosed": "The trace ends in the middle of {number} scope{s}, closed at its last event.",
    "lost": "The kernel lost events in {number} place{s}, so scopes may be paired wrongly.",
    "skipped": "Skipped {number} further line{s} after the kernel's own events.",
    "backwards": "Time ran backwards at {number} mark{s}, which counted as no time passing.",
}


def recognises(head: str) -> bool:
    """Whether a file that starts with this text is a trace."""
    for line in map(str.strip, head.splitlines()):
        if line.startswith(("# tracer:", *_BANNERS)):
            return True
        if line not in ("", _DONE) and not line.startswith("#") and not _LOST.match(line):
            return not line.startswith(("{", "<!", "<html")) and bool(_EVENT.search(line))
    return False


def read(lines: Iterable[tuple[int, str]]) -> ProfileData:
    """Read numbered lines. Only a node for each different path of scopes is kept in memory."""
    trace = _Trace()
    for number, line in lines:
        try:
            trace.take(line.strip())
        except BadFile as error:
            raise bad_line(number, str(error)) from None
    return trace.finish()


def read_page(pieces: Iterable[tuple[int, str]]) -> ProfileData:
    return read(_lines_of_traces(pieces))


def _lines_of_traces(pieces: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines of the page's traces. Its other elements hold lists of processes, or JSON."""
    refusal: str | None = "it is a page, not a profile: save one as a pstats file to load it later"
    opened = inside = False
    for number, line in pieces:
        if not inside:
            if refusal and line.lstrip().startswith(_COMPRESSED):
                refusal = "the trace in this page is compressed: load the text that atrace prints"
            if _OPENING in line:
                opened, line = True, line.rpartition(_OPENING)[2]
            inside = opened and recognises(line)
            opened = opened and not inside and line.lstrip()[:1] in ("", "#")
        if inside:
            refusal = None
            check_length(number, line)
            if closing := "</script>" in line and _CLOSING.search(line):
                inside, line = False, line[: closing.start()]
            yield number, line
    if refusal:
        raise BadFile(refusal)


class _Thread:
    """A tree that grows as marks arrive. Times are whole nanoseconds, so that sums are exact."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.now = 0
        self.symbols: dict[Symbol, int] = {}
        self.nodes = {(-1, ROOT): 0}  # by parent and function
        self.calls = [0]
        self.self_time = [0]
        # For each end to come, the node that has the time until then, and whether it is a scope
        # that is still open. A scope that was switched from leaves its time to its parent.
        self.stack: list[tuple[int, bool]] = []

    def advance(self, time: int) -> None:
        if time > self.now:
            if node := self._current():
                self.self_time[node] += time - self.now
            self.now = time

    def _current(self) -> int:
        return self.stack[-1][0] if self.stack else 0

    def end_early(self) -> None:
        if self.stack and self.stack[-1][1]:
            self.stack.pop()
            self.stack.append((self._current(), False))

    def begin(self, symbol: Symbol) -> bool:
        """Open a scope, and return whether its path is new."""
        key = self._current(), self.symbols.setdefault(symbol, len(self.symbols))
        node = self.nodes.setdefault(key, len(self.nodes))
        if new := node == len(self.calls):
            self.calls.append(0)
            self.self_time.append(0)
        self.calls[node] += 1
        self.stack.append((node, True))
        return new

    def track(self, identifier: int) -> Track:
        parents, functions = (integers(column) for column in zip(*self.nodes, strict=True))
        ticks = totals(parents, integers(self.self_time))
        own, total = (floats(t / _NANOSECONDS for t in each) for each in (self.self_time, ticks))
        tree = TreeTable(
            parent=parents,
            function=functions,
            calls=integers(self.calls),
            self_time=own,
            total_time=total,
        )
        return track_from_tree(TrackId(f"{self.name}-{identifier}"), list(self.symbols), tree)


class _Trace:
    def __init__(self) -> None:
        self._threads: dict[int, _Thread] = {}
        self._symbols: dict[Symbol, Symbol] = {}
        self._oddities = Counter[str]()
        self._latest = self._nodes = self._characters = 0
        self._kind = ""  # of the last event
        self._room = 0  # for further lines of it

    def take(self, line: str) -> None:
        event = _EVENT.search(line)
        # The name of a task can start with # too, but a comment's is followed by a space.
        if not line or line.startswith("# ") or (line[0] == "#" and not event):
            return
        if not event:
            if _LOST.match(line):
                self._oddities["lost"] += 1
            elif line != _DONE and not line.startswith(_BANNERS):
                self._skip_further_line(line)
            return
        time = int(event["seconds"]) * _NANOSECONDS + int(event["fraction"].ljust(9, "0"))
        require(time < 2**63, "its time is out of range")
        self._latest = max(self._latest, time)
        kind, _, text = line[event.end() :].partition(":")
        text = text.lstrip()
        if kind == "print":  # trace-cmd names both the event and the function that wrote it
            text = text.removeprefix(f"{_MARK}:").lstrip()
        self._kind, self._room = kind, MAX_EVENT
        # Counters, asynchronous marks and free text are not scopes of a thread.
        if kind in _MARKS and text.partition("|")[0] in ("B", "E"):
            thread = self._thread(int(event["thread"]), line[: event.start()])
            if time < thread.now:
                self._oddities["backwards"] += 1
            thread.advance(time)
            if text[0] == "B":
                self._begin(thread, text)
                return
            self._room = 0
            if thread.stack:
                thread.stack.pop()
            else:
                self._oddities["unopened"] += 1

    def _skip_further_line(self, line: str) -> None:
        """A frame of a stack trace, or what follows a newline in an event's text."""
        if self._kind and line.startswith("=>"):
            return
        require(self._kind or not line.startswith(_ZLIB), "it is compressed: run atrace without -z")
        self._room -= len(line)
        if self._room < 0 or _BROKEN_EVENT.search(line):
            raise BadFile("expected an event, such as 'task-12 [000] 3.456789: name: text'")
        self._oddities["skipped"] += self._kind not in _MARKS

    def _thread(self, identifier: int, name: str) -> _Thread:
        thread = self._threads.get(identifier)
        if thread is None:
            require(len(self._threads) < MAX_THREADS, _over(MAX_THREADS, "threads"))
            thread = self._threads[identifier] = _Thread(name[:MAX_TASK_NAME])
        elif thread.name == "<...>":  # the kernel did not know it yet
            thread.name = name[:MAX_TASK_NAME]
        return thread

    def _begin(self, thread: _Thread, text: str) -> None:
        if not (begin := _BEGIN.match(text)):
            raise BadFile("expected a mark of the form B|pid|name")
        tags = _TAGS.match(text, begin.end())
        assert tags is not None
        action, layer, phase = tags.groups("")
        name = text[tags.end() :]
        require(not name.startswith("[NN_"), "expected a tag of the form [NN_layer_phase]")
        name = name or tags[0] or "<unnamed>"
        symbol = scope_symbol(name, layer, phase, int(action == "SUB"))
        if symbol not in self._symbols:
            self._symbols[symbol] = symbol
            self._characters += len(name)
            require(self._characters <= MAX_NAMES, _over(MAX_NAMES, "characters of names"))
        if len(thread.stack) >= MAX_DEPTH:
            raise BadFile(_over(MAX_DEPTH, "scopes inside each other"))
        if action == "SW":
            thread.end_early()
        if thread.begin(self._symbols[symbol]):
            self._nodes += 1
            require(self._nodes <= MAX_NODES, _over(MAX_NODES, "different paths of scopes"))

    def finish(self) -> ProfileData:
        for thread in self._threads.values():
            thread.advance(self._latest)
            self._oddities["unclosed"] += sum(is_open for _, is_open in thread.stack)
        tracks = [thread.track(key) for key, thread in self._threads.items() if thread.symbols]
        notes = [
            Note(oddity, note, count)
            for oddity, note in _NOTES.items()
            if (count := self._oddities[oddity])
        ]
        if not tracks:
            notes.append(Note("empty", f"The trace has no scopes: no {_MARK} event begins one."))
        return ProfileData(tracks, Info(SCOPES, notes=tuple(notes), schema=nnapi.NAME))


def _over(limit: int, what: str) -> str:
    return f"it has more than the limit of {limit:,} {what}"
