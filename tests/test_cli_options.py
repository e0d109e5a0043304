"""Options, and the messages for mistakes in them."""

import pstats

import pytest

import fastlsprof
from command_line import Folder
from fastlsprof._cli.arguments import SORT_KEYS, parse_arguments


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write("print('ran')")
    return folder


def test_the_sort_keys_are_those_of_pstats():
    assert set(SORT_KEYS) == set(pstats.Stats.sort_arg_dict_default)


@pytest.mark.parametrize(
    ("arguments", "order"),
    [(["app.py"], "cumulative time"), (["-m", "-s", "time", "app"], "internal time")],
)
def test_the_report_follows_the_programs_output(folder, arguments, order):
    status, output, errors = folder.profile(*arguments)
    assert (status, errors) == (0, "")
    assert output.startswith("ran\n")
    assert f"Ordered by: {order}" in output


def test_no_builtins(folder):
    assert folder.profile("--no-builtins", "--outfile=out.prof", "app.py") == (0, "ran\n", "")
    assert folder.calls() == {"<module>": 1}


def test_main_takes_arguments(folder):
    launcher = "import fastlsprof; fastlsprof.main(['-o', 'out.prof', 'app.py'])"
    assert folder.python("-c", launcher) == (0, "ran\n", "")
    assert folder.calls()["<module>"] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--version"], 0, f"fastlsprof {fastlsprof.__version__}\n"),
        (["-h"], 0, "--no-builtins"),
        ([], 2, "name a script"),
        (["-o", "x"], 2, "name a script"),
        (["-m"], 2, "name a module"),
        (["-o", "", "app.py"], 2, "the file name is empty"),
        (["-s", "cum", "app.py"], 2, "invalid choice: 'cum'"),
        (["--wrong", "app.py"], 2, "no such option: --wrong"),
    ],
)
def test_arguments_that_run_nothing(capsys, arguments, status, message):
    with pytest.raises(SystemExit) as caught:
        parse_arguments(arguments)
    assert caught.value.code == status
    assert message in capsys.readouterr()[bool(status)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.py", "cannot open 'missing.py': No such file or directory"),
        ("-m missing", "No module named missing"),
        (".", "can't find '__main__' module in {folder!r}"),
        ("-o missing/out app.py", "cannot write 'missing/out': No such file or directory"),
        ("-o . app.py", "cannot write '.': Is a directory"),
    ],
)
def test_bad_paths_are_found_before_the_run(folder, arguments, message):
    expected = f"fastlsprof: {message.format(folder=str(folder.path))}\n"
    assert folder.profile(*arguments.split()) == (1, "", expected)
