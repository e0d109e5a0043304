"""Our parser takes what optparse takes, and refuses the rest in the same words."""

import itertools
import optparse

import pytest

from fastlsprof._run.parser import Option, Parser

OURS = Parser(
    Option("-m", ""),
    Option("--line", ""),
    Option("--lines", ""),
    Option("-o --outfile=FILE", "", key="path"),
    Option("-n --limit=N", "", int),
    Option("--tick-rate=HZ", "", float),
    Option("--clock=CLOCK", "", ("wall", "cpu")),
)
WORDS = [
    *(
        "-m",
        "-mm",
        "-mx",
        "-m-",
        "-o",
        "-ofile",
        "-mo",
        "-mo=x",
        "-n",
        "-n5",
        "-x",
        "-",
        "--",
        "---",
    ),
    *("--line", "--lines", "--lin", "--l", "--lines=", "--out", "--out=", "--outfile=a=b", "--=x"),
    *("--lim", "--lim=-1", "--tick", "--tick=1e3", "--c", "--c=cpu", "--no=1", "app.py", ""),
    *("0", "010", "0x1F", "0B11", "09", "1_0", "1.5"),
]


class Theirs(optparse.OptionParser):
    def __init__(self, mixed):
        super().__init__(add_help_option=False)
        self.allow_interspersed_args = mixed
        for flag in "-m", "--line", "--lines":
            self.add_option(flag, action="store_true")
        self.add_option("-o", "--outfile", dest="path")
        self.add_option("-n", "--limit", type="int")
        self.add_option("--tick-rate", type="float")
        self.add_option("--clock", choices=("wall", "cpu"))

    def error(self, message):
        raise ValueError(message)

    def parse(self, words):
        values, rest = self.parse_args(list(words))
        return {key: value for key, value in vars(values).items() if value is not None}, rest


def outcome(parse, *arguments, **keywords):
    try:
        return parse(*arguments, **keywords)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("mixed", [False, True])
def test_it_agrees_with_optparse(mixed):
    theirs = Theirs(mixed)
    for words in itertools.product(WORDS, WORDS, ["-m", "-o", "x"]):
        assert outcome(OURS.parse, words, mixed=mixed) == outcome(theirs.parse, words), words
