"""Running a script, module, string, command, directory or zip file as plain ``python`` would."""

from __future__ import annotations

import builtins
import io
import marshal
import os
import sys

from fastlsprof._model.origins import is_profiler
from fastlsprof._os.files import absolute
from fastlsprof._os.modules import PrivateImports, load

from .hints import about_missing_script, about_other_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from types import TracebackType
    from typing import Any

    from .commands import Command
    from .run import AnyRecorder

    Target = tuple[Callable[..., object], tuple[object, ...]]  # the one call that runs a program

_PYC_HEADER_SIZE = 16
_PYTHON_SWITCHES = "bBdEiIOPqRsStuvx"  # the options that take no value


class TargetNotFoundError(Exception):
    """There is nothing to run, and so nothing to report."""


def launch(recorder: AnyRecorder, target: Target, *, with_threads: bool) -> BaseException | None:
    """Record the program, and return the exception that ended it, if any.

    Every front end runs its program through here: in a sample, this frame is where it begins.
    *with_threads*, the program lasts as long as its non-daemon threads, as it does in Python.
    """
    __tracebackhide__ = True  # for IPython
    function, arguments = target
    failure: BaseException | None = None
    # Until disable(), any call would be a row of the profile: hence no helpers or methods.
    recorder.enable()
    try:
        try:
            function(*arguments)
        except SystemExit as request:
            if request.code is not None and request.code != 0:
                raise  # A failure shows at once, even if some thread never ends.
            failure = request
        if with_threads and "threading" in sys.modules:
            threading: Any = sys.modules["threading"]
            try:
                threads = {**threading._active}
            except AttributeError:  # The program's own module of that name.
                threads = {}
            for ident in threads:
                if not threads[ident]._daemonic and threads[ident] != threading._main_thread:
                    threading._shutdown()
                    break
    except BaseException as error:
        failure = error
    finally:
        recorder.disable()
    return failure


async def launch_awaiting(recorder: AnyRecorder, code: Awaitable[object]) -> BaseException | None:
    """The same for code that awaits, in an event loop that is running already."""
    __tracebackhide__ = True
    recorder.enable()
    try:
        await code
    except BaseException as error:
        return error
    finally:
        recorder.disable()
    return None


def run_target(recorder: AnyRecorder, target: Target) -> BaseException | None:
    """Launch what `load_target` gave."""
    failure = launch(recorder, target, with_threads=True)
    # runpy turns a failed search into SystemExit, while it handles an error of its own.
    if isinstance(failure, SystemExit) and type(failure.__context__).__module__ == "runpy":
        raise TargetNotFoundError(failure.__context__)
    return failure


def is_success(error: BaseException | None) -> bool:
    return error is None or (isinstance(error, SystemExit) and error.code in (None, 0))


def hide_our_frames(error: BaseException) -> None:
    """See that *error*, once raised out of the program, is shown without our part of the stack.

    Leaving the rest to the interpreter keeps the exit status, ``python -i``, the order of the
    shutdown and death by SIGINT as they are.
    """
    theirs = error.__traceback__
    while theirs and is_profiler(theirs.tb_frame.f_code.co_filename, ()):
        theirs = theirs.tb_next
    their_hook = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, stack: TracebackType | None) -> None:
        sys.excepthook = their_hook
        if value is error:
            stack = value.__traceback__ = sys.last_traceback = theirs
        try:
            their_hook(kind, value, stack)
        except BaseException as failure:
            failure.__traceback__ = failure.__traceback__ and failure.__traceback__.tb_next
            raise

    sys.excepthook = hook


def load_target(command: list[str], *, is_module: bool, code: str | None = None) -> Target:
    """Set up the arguments, ``sys.path`` and a fresh ``__main__`` for *command*, or for *code*."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main)["__builtins__"] = builtins
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    if is_module:
        target = _through_runpy(command[0], alter_argv=True)
        sys.argv[:] = ["-m", *command[1:]]  # runpy puts the module's file first once it is found.
        _set_orig_argv("-m", command[0])
        if not sys.flags.safe_path:
            sys.path.insert(0, os.getcwd())
        return target

    sys.argv[:] = command
    if code is not None:
        _set_orig_argv("-c", code)
        target = _load_code(code, vars(main))
        if not sys.flags.safe_path:
            sys.path.insert(0, "")
        return target

    if installed := _installed(command):
        sys.argv[0] = installed.path
        if installed.launcher:
            _set_orig_argv("-c", installed.launcher)
            return exec, (compile(installed.launcher, "<string>", "exec"), vars(main))
    _set_orig_argv(*["--"] * sys.argv[0].startswith("-"), sys.argv[0])
    path = absolute(sys.argv[0])
    if _is_importable_location(path):
        target = _through_runpy("__main__", alter_argv=False)
        sys.path.insert(0, path)
        return target

    target = _load_script(sys.argv, path, vars(main))
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    return target


def _set_orig_argv(*program: str) -> None:
    """Take the profiler out of the command line from which a program may start itself again."""
    sys.orig_argv[1:] = [*_python_options(sys.orig_argv[1:]), *program, *sys.argv[1:]]


def _python_options(arguments: list[str]) -> list[str]:
    """The interpreter's own options, which end at the script, the -m or the -c."""
    options: list[str] = []
    words = iter(arguments)
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            break
        rest = word[1:].lstrip(_PYTHON_SWITCHES)
        if rest.startswith(("c", "m")):
            if (switches := word.removesuffix(rest)) != "-":  # as in -um
                options.append(switches)
            break
        options.append(word)
        if rest in ("W", "X", "-check-hash-based-pycs"):
            options.append(next(words, ""))
    return options


def _installed(command: list[str]) -> Command | None:
    """The installed command that is meant, if there is nothing of that name to run here."""
    name = command[0]
    if os.path.isdir(name):
        if any(os.path.exists(os.path.join(name, f"__main__.{end}")) for end in ("py", "pyc")):
            return None
    elif os.path.lexists(name):
        return None
    if os.path.dirname(name) or not name.strip("."):
        return None
    with PrivateImports():
        from .commands import find_command

        try:
            return find_command(name)
        except ValueError as error:
            if os.path.isdir(name) or about_missing_script(command, guess=False):
                return None  # The namesake on the PATH is a coincidence.
            raise TargetNotFoundError(f"cannot run {name!r}: {error}") from None


def _load_code(text: str, namespace: dict[str, Any]) -> Target:
    with PrivateImports():
        note_command = load("fastlsprof._readout.interactive").note_command
        import importlib.machinery as machinery

        if sys.version_info >= (3, 14):
            from textwrap import dedent

            text = dedent(text)
    code = compile(text + "\n", "<string>", "exec", dont_inherit=True)
    if sys.version_info >= (3, 13):  # whose tracebacks show the lines of -c
        import linecache

        vars(linecache)["_register_code"](code, text, "<string>")
    note_command(code, text)
    namespace["__loader__"] = machinery.BuiltinImporter
    return exec, (code, namespace)


def _is_importable_location(path: str) -> bool:
    for hook in sys.path_hooks:
        try:
            hook(path)
        except ImportError:
            continue
        return True
    return False


def _through_runpy(module: str, *, alter_argv: bool) -> Target:
    import runpy

    # The interpreter's own entry point. The public run_module() takes __main__ away again before
    # threads and atexit handlers have finished with it.
    return vars(runpy)["_run_module_as_main"], (module, alter_argv)


def _load_script(command: list[str], path: str, namespace: dict[str, Any]) -> Target:
    with PrivateImports():
        import importlib.machinery as machinery  # `from` it would import warnings on 3.15.
        from importlib.util import MAGIC_NUMBER

    name = command[0]
    try:
        with io.open_code(path) as file:
            content = file.read()
    except OSError as error:
        message = f"cannot open {name!r}: {error.strerror}"
        if isinstance(error, FileNotFoundError) and (hint := about_missing_script(command)):
            message += f" ({hint})"
        raise TargetNotFoundError(message) from None

    if content.startswith(MAGIC_NUMBER):
        code = marshal.loads(content[_PYC_HEADER_SIZE:])
        namespace["__loader__"] = machinery.SourcelessFileLoader("__main__", path)
    elif path.endswith(".pyc"):
        raise TargetNotFoundError(f"cannot run {name!r}: not compiled by this version of Python")
    elif hint := about_other_file(name, content):
        raise TargetNotFoundError(f"cannot run {name!r}: {hint}")
    else:
        code = compile(content, path, "exec", dont_inherit=True)
        namespace["__loader__"] = machinery.SourceFileLoader("__main__", path)
    namespace["__file__"] = path
    if sys.version_info < (3, 15):
        namespace["__cached__"] = None
    return exec, (code, namespace)
