"""What WSGI and ASGI share: the options, and the life of one request's recorder."""

import operator
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from fastlsprof._model.names import clean
from fastlsprof._os.files import AnyPath
from fastlsprof._recorders.sampler import Sampler
from fastlsprof._recording import Recording
from fastlsprof._run.run import AnyRecorder

from .folder import ProfileFolder
from .saver import NOT_SAVED, saver

LONGEST_TEXT = 200

SELECT_FAILED = "a request was not profiled, as select() raised"
RECORDER_FAILED = "a request was not profiled, as its recorder failed"

App = TypeVar("App")


class Middleware(Generic[App]):
    def __init__(
        self,
        app: App,
        output: AnyPath | Callable[[Recording], object],
        *,
        select: Callable[[Any], object] | None = None,
        slower_than: float = 0.0,
        keep: int = 100,
        recorder: Callable[[], AnyRecorder] | None = None,
    ) -> None:
        if not callable(app):
            raise TypeError(f"app must be callable, not {app!r}")
        if select is not None and not callable(select):
            raise TypeError(f"select must be callable, not {select!r}")
        if recorder is not None and not callable(recorder):
            raise TypeError(f"recorder must be a callable that makes a recorder, not {recorder!r}")
        if not slower_than >= 0:
            raise ValueError(f"slower_than must be 0 or more seconds, not {slower_than!r}")
        if operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, not {keep!r}")
        self.app = app
        self._output = output if callable(output) else ProfileFolder(output, keep)
        self._select, self._slower_than = select, slower_than
        self._new_recorder = recorder or (lambda: Sampler(context=True))

    def _begin(
        self, description: Any, method_and_path: Callable[[Any], tuple[str, str]]
    ) -> "Request | None":
        """Start to record the request of this environ or scope, if it is selected."""
        problem = SELECT_FAILED
        try:
            if self._select is not None and not self._select(description):
                return None
            problem = RECORDER_FAILED
            return Request(self, *method_and_path(description))
        except Exception as error:
            saver().log.report(problem, error)
            return None


class Request:
    """Is recorded from its creation until end()."""

    status: object = None

    def __init__(self, middleware: Middleware[Any], method: str, path: str) -> None:
        self._middleware, self._method, self._path = middleware, method, path
        self._open = True
        self._recorder = middleware._new_recorder()
        self._recorder.enable()
        self._start = time.perf_counter()

    def end(self, raised: type[BaseException] | None = None) -> None:
        """Only the first call counts."""
        if not self._open:
            return
        self._open = False
        self._latency = time.perf_counter() - self._start
        problem = RECORDER_FAILED
        try:
            self._recorder.disable()
            if self._latency >= self._middleware._slower_than:
                problem = NOT_SAVED
                self._ended, self._raised = time.time(), raised
                saver().submit(self._save)
        except Exception as error:
            saver().log.report(problem, error)

    def _save(self) -> None:
        recording = Recording(self._recorder.recording()._data.replace(title=self._title()))
        output = self._middleware._output
        if isinstance(output, ProfileFolder):
            output.add(recording, self._ended, self._latency)
        else:
            output(recording)

    def _title(self) -> str:
        status = self.status and str(self.status).partition(" ")[0]
        outcome = [status, self._raised and self._raised.__name__]
        words = [self._method, self._path, *(outcome if any(outcome) else ["unanswered"])]
        return " ".join(_shown(str(w)) for w in words if w) + f" in {self._latency * 1e3:.1f} ms"


def _shown(text: str) -> str:
    return clean(text[:LONGEST_TEXT]) + "..." * (len(text) > LONGEST_TEXT)
