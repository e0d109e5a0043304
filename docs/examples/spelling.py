"""Suggest the builtin that a misspelt name was meant to be. A small program to profile."""

import builtins


def edit_distance(a, b):
    """Count the insertions, deletions and replacements that turn a into b."""
    row = list(range(len(b) + 1))
    for letter in a:
        row = next_row(row, letter, b)
    return row[-1]


def next_row(above, letter, word):
    row = [above[0] + 1]
    for i, other in enumerate(word):
        row.append(min(row[-1] + 1, above[i + 1] + 1, above[i] + (letter != other)))
    return row


def suggest(typo):
    distances = {name: edit_distance(typo, name) for name in dir(builtins)}
    return min(distances, key=distances.get)


def main():
    for typo in ["enumarate", "isinstnace", "ZeroDivisonError"]:
        print(f"{typo}: did you mean {suggest(typo)}?")


if __name__ == "__main__":
    main()
