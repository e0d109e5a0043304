"""The outcome of a rule, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fastlsprof._analysis.causes import CALLS, Cause
from fastlsprof._analysis.compare import Comparison
from fastlsprof._analysis.rules import MAX_EXPLAINED, Breach, Outcome
from fastlsprof._model.names import clean
from fastlsprof._output.wording import Amount, amounts, counted, growth, signed

CAUSES_SHOWN = 3
_OTHER_WAYS_SHOWN = 2  # further chains of calls from one place, after the largest
_MINOR = 0.02  # A cause below this share of the largest is not shown.
_LONGEST_CHAIN = 4


def headline(outcomes: Sequence[Outcome]) -> str:
    broken = sum(bool(outcome.breaches) for outcome in outcomes)
    result = f"{broken} of {counted(len(outcomes), 'rule')} broken" if broken else "all rules hold"
    return f"Profile changes: {result}" if outcomes else "Profile changes"


def explain_all(outcomes: Sequence[Outcome]) -> list[str]:
    """Explain every outcome, beginning with the rules that are broken."""
    ordered = sorted(outcomes, key=lambda outcome: not outcome.breaches)
    return [line for outcome in ordered for line in explain(outcome)]


def explain(outcome: Outcome) -> list[str]:
    """Lines of plain text: one that says whether the rule holds, and then why not."""
    rule, breaches = outcome.rule, outcome.breaches
    about = "" if outcome.matched is None else counted(outcome.matched, "matching function")
    if not breaches:
        return [f"Holds: {clean(rule.text)}" + (about and f", for {about}")]
    lines = [f"Broken: {clean(rule.text)}" + (about and f", by {len(breaches):,} of {about}")]
    told = None
    for breach in breaches[:MAX_EXPLAINED]:
        # One query, say, passes through several functions of one name.
        story = breach.new - breach.old, [cause.chain[:2] for cause in breach.causes]
        lines += _about_breach(outcome, breach._replace(causes=[]) if story == told else breach)
        told = story
    if rest := breaches[MAX_EXPLAINED:]:
        lines.append(f"  and {counted(len(rest), 'more function')}")
    return lines


def _about_breach(outcome: Outcome, breach: Breach) -> Iterator[str]:
    comparison, (function, old, new, causes) = outcome.comparison, breach
    counts = outcome.rule.measure == CALLS
    amount: Amount = "{:,.0f}".format if counts else amounts(comparison.new.info)[0]
    values = counted(round(new), "call") if counts else amount(new)
    if comparison.old.tracks:
        change = ", ".join(filter(None, [signed(amount, new - old), growth(old, new)]))
        values += f", was {amount(old)} ({change})"
    yield f"  {'In all' if function is None else _named(comparison, function)}: {values}"
    causes = [cause for cause in causes if cause.chain != (function,) or cause.line]
    by_place = defaultdict(list)
    for cause in causes:
        if cause.growth >= _MINOR * causes[0].growth:
            by_place[cause.chain[0], cause.line].append(cause)

    def part(*some: Cause) -> str:
        grown = sum(cause.growth for cause in some)
        text = signed(amount, grown) if comparison.old.tracks else amount(grown)
        return "about " * some[0].estimated + text

    places = list(by_place.values())
    for main, *others in places[:CAUSES_SHOWN]:
        yield f"    {part(main)} from {_named(comparison, main.chain[0], main.line)}"
        if through := _through(comparison, main, function):
            yield f"      through {through}"
        for other in others[:_OTHER_WAYS_SHOWN]:
            through = _through(comparison, other, function)
            yield f"      and {part(other)} {f'through {through}' if through else 'directly'}"
        if unnamed := others[_OTHER_WAYS_SHOWN:]:
            yield f"      and {part(*unnamed)} in {counted(len(unnamed), 'other way')}"
    if rest := places[CAUSES_SHOWN:]:
        yield f"    and from {counted(len(rest), 'more place')}"


def _named(comparison: Comparison, function: int, line: int | None = None) -> str:
    symbol, (name, place, *_), *_ = comparison.changes[function]
    if line is not None:
        place = f"{place.rpartition(f':{symbol.line}')[0] or place}:{line}"
    return f"{name}  {place}".rstrip()


def _through(comparison: Comparison, cause: Cause, function: int | None) -> str:
    between = cause.chain[1:-1] if cause.chain[-1] == function else cause.chain[1:]
    names = [comparison.changes[each].label.name for each in between]
    if len(names) > _LONGEST_CHAIN:
        names[2:-1] = ["..."]
    return " > ".join(names)
