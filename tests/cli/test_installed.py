"""Libraries outside the interpreter's own folders are told from the user's code."""

import py_compile
import shutil
import zipapp

import pytest

import fastlsprof
from fastlsprof._readout.installed import BUNDLE_RECORD, installed_in

LIBRARY = "def inner(): pass\ndef outer(): inner()\n"
OWN = "def deep(): pass\ndef shallow(): deep()\n"
APP = "import shared.theirs as a, shared.ours as b, single, pack.part as c\n"
APP += "a.outer(), b.shallow(), single.outer(), c.outer()\n"
INSTALLED = "shared/theirs.py", "single.py", "pack/__init__.py", "pack/part.py"


def install(folder, target, record=True):
    for name in INSTALLED:
        folder.write(LIBRARY, f"{target}/{name}")
    folder.write(OWN, f"{target}/shared/ours.py")
    if record:
        folder.write("", f"{target}/no-folder.dist-info")
        folder.write("", f"{target}/no-record.dist-info/METADATA")
        rows = (f"{name},sha256=x,1\n" for name in (*INSTALLED, "../../bin/serve"))
        folder.write("".join(rows), f"{target}/lib-1.dist-info/RECORD")


def mine(folder, *program, remove=None):
    """The names that --mine records, which folding a saved profile has to agree with."""
    assert folder.profile("--mine", "--tree", "-o", "mine.prof", *program)[0] == 0
    assert folder.profile("--tree", "-o", "all.prof", *program) == (0, "", "")
    if remove:
        shutil.rmtree(folder.path / remove)
    both = (fastlsprof.load(folder.path / name).only() for name in ("mine.prof", "all.prof"))
    wanted = {"inner", "outer", "deep", "shallow"}
    recorded, folded = ({f.name for f in each.functions} & wanted for each in both)
    assert recorded == folded
    return recorded


@pytest.mark.parametrize("target", [".", "vendor"])
def test_a_record_decides_also_where_the_files_are_gone(folder, target):
    install(folder, f"app/{target}")
    folder.write(f"import sys\nsys.path.append('app/{target}')\n{APP}sys.path.pop()", "app/run.py")
    assert mine(folder, "app/run.py", remove="app") == {"outer", "shallow", "deep"}


def test_a_record_in_a_zip_file(folder):
    install(folder, "app")
    folder.write(APP, "app/__main__.py")
    zipapp.create_archive(folder.path / "app", compressed=True)
    assert mine(folder, "app.pyz") == {"outer", "shallow", "deep"}


@pytest.mark.parametrize("origin", ['{"dir_info": {}}', '{"dir_info": {"editable": true}}'])
def test_a_project_that_was_installed_from_its_folder_is_own(folder, origin):
    install(folder, ".")
    folder.write(origin, "lib-1.dist-info/direct_url.json")
    folder.write(APP)
    assert "inner" in mine(folder, "app.py")


@pytest.mark.parametrize("target", ["deps/site-packages", "deps/lib-1-py3-none-any.whl"])
def test_a_folder_of_libraries_that_is_added_while_running(folder, target):
    install(folder, target, record=False)
    folder.write(f"import sys\nsys.path.append({target!r})\n{APP}")
    assert mine(folder, "app.py") == {"outer", "shallow"}


@pytest.mark.parametrize(("target", "is_own"), [("site-packages", False), ("plugins", True)])
def test_compiled_code_is_judged_by_where_it_was_loaded_from(folder, target, is_own):
    folder.write(LIBRARY, "build/single.py")
    py_compile.compile(folder.path / "build/single.py", str(folder.path / target / "single.pyc"))
    folder.write(f"import sys\nsys.path.append({target!r})\nimport single\nsingle.outer()")
    assert ("inner" in mine(folder, "app.py", remove="build")) is is_own


@pytest.mark.parametrize(("name", "is_own"), [("serve", False), ("tool", True)])
def test_an_installed_command(folder, monkeypatch, name, is_own):
    install(folder, "deps")
    folder.write(f"{LIBRARY}outer()", f"deps/bin/{name}")
    monkeypatch.setenv("PYTHONPATH", str(folder.path / "deps"))
    assert ("inner" in mine(folder, f"deps/bin/{name}")) is is_own


@pytest.mark.parametrize(("module", "is_own"), [("__main__", True), ("json", False)])
def test_a_function_that_was_sent_to_a_worker_follows_its_module(module, is_own):
    __import__("json")
    exec(compile(OWN, "<dynamic-code>", "exec"), names := {"__name__": module})
    with fastlsprof.Profile(only=fastlsprof.MINE) as profile:
        names["shallow"]()
    assert ("deep" in {f.name for f in profile.recording().functions}) is is_own


def test_a_bundle_has_a_list_of_its_libraries(folder):
    install(folder, "env")
    parts = installed_in(str(folder.path / "env"))
    assert parts == {"pack", "shared/theirs.py", "single.py"}
    folder.write("\n".join(parts), BUNDLE_RECORD)
    program = f"import sys\nsys._MEIPASS = {str(folder.path)!r}\n"
    for file, text in ("pack/a.py", LIBRARY), ("json/a.py", LIBRARY), ("shared/ours.py", OWN):
        call = "shallow()" if text == OWN else "outer()"
        program += f"exec(compile({text!r}, {file!r}, 'exec')); {call}\n"
    folder.write(program)
    assert mine(folder, "app.py") == {"outer", "shallow", "deep"}
