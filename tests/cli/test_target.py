"""The target cannot tell the command line from plain python."""

import py_compile
import sys
import zipapp

import pytest

from support.systems import marked, needs_symlinks

INTROSPECT = """
    import atexit, pickle, sys
    class A: pass
    print(sys.argv, sys.path, sorted(globals()), __file__, __package__, __builtins__)
    print(__spec__ and __spec__.name, type(__loader__), sys._getframe().f_code.co_filename)
    atexit.register(lambda: print(pickle.dumps(A())))
"""


@pytest.mark.parametrize(
    "command",
    [
        "./pkg/app.py",
        *marked(needs_symlinks, "link.py"),
        "app.pyc",
        "-m pkg.app",
        "-m pkg",
        "pkg",
        "app.pyz",
    ],
)
def test_the_target_sees_what_it_would_unprofiled(folder, command):
    folder.write(INTROSPECT, "pkg/app.py")
    folder.write(INTROSPECT, "pkg/__main__.py")
    if command == "link.py":
        (folder.path / "link.py").symlink_to("pkg/app.py")
    zipapp.create_archive(folder.path / "pkg", folder.path / "app.pyz")
    py_compile.compile(folder.path / "pkg/app.py", folder.path / "app.pyc")
    status, _, errors = folder.run_both_ways(*command.split(), "-o", "--", "--help", "")
    assert (status, errors) == (0, "")
    assert "A" in folder.calls()


@pytest.mark.parametrize("target", ["pkg/__main__.py", "pkg"])
def test_safe_path(folder, target):
    folder.write(INTROSPECT, "pkg/__main__.py")
    assert folder.run_both_ways(target, flags=["-P"])[0] == 0


@pytest.mark.parametrize(
    "source", [b"\xef\xbb\xbfprint(ord('\xc3\xa9'))\r\n", b"# coding: latin-1\nprint(ord('\xe9'))"]
)
def test_source_encodings(folder, source):
    (folder.path / "app.py").write_bytes(source)
    assert folder.profile("-o", "out.prof", "app.py") == (0, "233\n", "")


def test_a_spawned_child_finds_the_main_module(folder):
    folder.write("""
        import multiprocessing
        def child(): print("child")
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=child).start()
    """)
    assert folder.profile("-o", "out.prof", "app.py") == (0, "child\n", "")


def test_a_script_has_the_rows_that_cprofile_gives(folder):
    folder.write("""
        def fact(n): return n * fact(n - 1) if n else len("1")
        fact(3)
    """)
    script = str(folder.path / "app.py")
    folder.profile("-o", "ours", script)
    folder.python("-m", "cProfile", "-o", "theirs", script)

    def counts(file):
        def name(key):
            return "disable" if "'disable'" in key[2] else key

        return {
            name(key): (row[:2], {caller: edge[:2] for caller, edge in row[4].items()})
            for key, row in folder.stats(file).items()
        }

    assert counts("ours") == counts("theirs")


def test_modules_named_like_those_we_need_stay_the_programs(folder):
    names = ["pstats", "optparse", "gettext", "dataclasses", "inspect", "signal", "token"]
    for name in names:
        folder.write("mine = True", f"{name}.py")
    folder.write(f"print(all(__import__(name).mine for name in {names}))")
    status, output, errors = folder.profile("app.py")
    assert (status, errors) == (0, "")
    assert output.startswith("True\n")
    assert "app.py:1(<module>)" in output


@pytest.mark.parametrize("option", ["-stime", "--tree", "-oout.prof", "-oout.html"])
def test_the_target_starts_with_few_modules(folder, option):
    folder.write("import sys; print(*sys.modules)")
    plain = set(folder.python("-m", "app")[1].split())
    added = set(folder.profile(option, "app.py")[1].splitlines()[0].split()) - plain
    assert {name for name in added if not name.startswith("fastlsprof")} <= {"__future__", "errno"}


@pytest.mark.parametrize("ending", ["", "sys.exit(0)"])
def test_threads_that_outlive_the_script_are_waited_for(folder, ending):
    folder.write(f"""
        import sys, threading
        def late(): print("late")
        def work():
            threading.main_thread().join()
            late()
        threading.Thread(target=work).start()
        {ending}
    """)
    status, output, errors = folder.profile("app.py")
    assert (status, errors) == (0, "")
    assert output.startswith("late\n")
    assert ("(late)" in output) == (sys.version_info >= (3, 12))


def test_daemon_threads_are_not_waited_for(folder):
    folder.write("""
        import threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    """)
    assert folder.profile("-o", "out.prof", "app.py") == (0, "", "")
    assert "_shutdown" not in folder.calls()


@pytest.mark.parametrize(
    ("launcher", "options"),
    [
        ("-m fastlsprof", ""),
        ("-Bumfastlsprof", "-Bu"),
        ("-X utf8 -Wignore::DeprecationWarning -Bm fastlsprof", None),
        ("--check-hash-based-pycs never -BW module launcher.py", None),
    ],
)
@pytest.mark.parametrize("program", ["app.py", "-m app", "-c __import__('app')"])
def test_the_original_arguments_are_those_of_a_plain_run(folder, launcher, options, program):
    if options is None:
        options = launcher.removesuffix("m fastlsprof").removesuffix("launcher.py")
    folder.write("import sys; print(sys.orig_argv)")
    folder.write("import fastlsprof; fastlsprof.main()", "launcher.py")
    words = *program.split(), "-m", "x"
    plain = folder.python(*options.split(), *words)
    assert folder.python(*launcher.split(), "-o", "out.prof", *words) == plain
