"""Reading options as optparse does. That is slow to import, so it only lays out help and usage."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from optparse import OptionParser
    from typing import Any


class Option:
    """A switch, "-q --quiet", or an option, "-n --limit=N", with a value of a type or of a tuple.

    Its *key* among the values is by default its last flag, as an identifier. The type `list`
    collects every value. An option that *yields* leaves a shared abbreviation to one that does not,
    so that adding it breaks nobody's command. If *ends* is true of the rest of a short switch's
    word, the options end there, and that rest is the first of the other arguments.
    """

    def __init__(
        self,
        spelling: str,
        help: str,
        kind: Any = str,
        key: str = "",
        *,
        yields: bool = False,
        ends: Callable[[str], bool] | None = None,
    ) -> None:
        self.yields, self.ends = yields, ends
        flags, _, self.metavar = spelling.partition("=")
        self.flags, self.help, self._kind = flags.split(), help, kind
        self.key = key or self.flags[-1].lstrip("-").replace("-", "_")

    def read(self, flag: str, text: str, earlier: Any) -> object:
        if self._kind is list:
            return [*(earlier or ()), text]
        if isinstance(self._kind, tuple):
            return check_choice(flag, text, self._kind, repr)
        try:
            if self._kind is int and text.startswith("0"):
                return int(text, {"x": 16, "b": 2}.get(text[1:2].lower(), 8))
            return self._kind(text)
        except ValueError:
            name = "integer" if self._kind is int else "floating-point"
            raise ValueError(f"option {flag}: invalid {name} value: {text!r}") from None


HELP = Option("-h --help", "show this help message and exit")
VERSION = Option("--version", "show program's version number and exit")


class Parser:
    """*texts* are optparse's prog, usage, description and epilog."""

    def __init__(self, *options: Option, version: str = "", **texts: Any) -> None:
        self._options, self._version, self._texts = options, version, texts
        self._by_flag = {flag: option for option in options for flag in option.flags}

    def parse(
        self, arguments: Iterable[str], *, mixed: bool = False, unquote: Callable[[str], str] = str
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the options that were given, and the other arguments. Raises ValueError.

        The first of those ends the options, unless they may be *mixed*. HELP and VERSION exit.
        """
        values: dict[str, Any] = {}
        words, others = list(arguments), list[str]()
        while words:
            if words[0].startswith("-") and words[0] != "-":
                if (word := unquote(words.pop(0))) == "--":
                    break
                if (last := self._by_flag.get(word[:2])) and last.ends and last.ends(word[2:]):
                    values[last.key] = True
                    others += filter(None, [word[2:]])
                    break
                for flag, value in self._flags_in(word):
                    option = self._by_flag[flag]
                    if option in (HELP, VERSION):
                        text = self.layout().format_help() if option is HELP else self._version
                        print(text, end="")
                        raise SystemExit(0)
                    if option.metavar and value is None:
                        if not words:
                            raise ValueError(f"{flag} option requires 1 argument")
                        value = unquote(words.pop(0))
                    key = option.key
                    values[key] = value is None or option.read(flag, value, values.get(key))
            elif mixed:
                others.append(words.pop(0))
            else:
                break
        return values, others + words

    def _flags_in(self, word: str) -> Iterable[tuple[str, str | None]]:
        """Each flag in full, with the value that is attached to it, if any."""
        if word.startswith("--"):
            start, equals, value = word.partition("=")
            flag = self._complete(start)
            if equals and not self._by_flag[flag].metavar:
                raise ValueError(f"{flag} option does not take a value")
            yield flag, value if equals else None
            return
        for end, letter in enumerate(word[1:], 2):
            if (flag := "-" + letter) not in self._by_flag:
                raise ValueError(f"no such option: {flag}")
            if self._by_flag[flag].metavar:
                yield flag, word[end:] or None
                return
            yield flag, None

    def _complete(self, start: str) -> str:
        flags = sorted(flag for flag in self._by_flag if flag.startswith(start))
        if not flags:
            raise ValueError(f"no such option: {start}")
        firm = [flag for flag in flags if not self._by_flag[flag].yields]
        if len(firm) == 1 and start not in flags:
            return firm[0]
        if flags[1:] and start not in flags:
            raise ValueError(f"ambiguous option: {start} ({', '.join(flags)}?)")
        return flags[0]

    def layout(self) -> OptionParser:
        """For its format_help(), and its error(), which shows the usage and exits with 2."""
        from optparse import OptionParser

        layout = OptionParser(add_help_option=False, **self._texts)
        for each in self._options:
            action = "store" if each.metavar else "store_true"
            layout.add_option(*each.flags, action=action, metavar=each.metavar, help=each.help)
        return layout


def given(values: dict[str, Any], options: Iterable[Option]) -> dict[str, Any]:
    """The values of those *options* that the user gave."""
    return {option.key: values[option.key] for option in options if option.key in values}


def check_choice(flag: str, value: str, choices: Any, show: Callable[[str], str] = str) -> str:
    if value not in choices:
        listed = ", ".join(map(show, choices))
        raise ValueError(f"option {flag}: invalid choice: {value!r} (choose from {listed})")
    return value
