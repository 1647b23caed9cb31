"""Naming a dump after the text above it."""

import re

from calltree_parsers.core.dump import Dump

_LONGEST_CAPTION = 100
_DECORATION = "*#=-~_/<> \t"
_HEADING = re.compile(r"[*#=~-]{2,}>? ?[^\W_].*[*#=~-]{2}|#{1,6} [^\W_].*|[^\W_].* .*:")
_PROMPTED = re.compile(r"(?:\(\S+\) )?(?:\[?[\w.-]+@[^$#%]{1,80}[$#%]|\$) (?!export |cd )(.+)")
_COMMAND = re.compile(
    r"(?:^|[\s`])(?:\.{0,2}/\w|--?[a-z]|(?:mpirun|mpiexec|[sj]+run|aprun|python[\d.]*|julia) |[A-Z_]{3,}=)"
)
"""What a command line holds: a path, an option, a launcher or a variable."""
_WORDS = re.compile(r"[^\W\d_]{2}")
_FIGURE = re.compile(r"\d\.\d|[:=] *\d")
_RESULT = re.compile(r"= *\d+\.\d")
_NEAR = 6


def set_caption(dump: Dump, above: list[str]) -> None:
    """A caption that is a command line may hold private paths and keys, so it is also the label `command`."""
    if dump.own_labels and dump.caption:
        return
    own = dump.caption
    dump.caption = caption(above, own)
    if dump.caption == _shortened(own):
        is_command = bool(own) and own == dump.labels.get("command")
    else:
        is_command = bool(_COMMAND.search(dump.caption)) or dump.caption in map(_shortened, prompted(above))
    if is_command:
        dump.labels["command"] = dump.caption


def caption(above: list[str], own: str) -> str:
    """A heading close by, else the shell command, else the dump's `own` title, else the nearest line of words.

    `above` holds the lines since the previous dump, nearest first.
    """
    lines = [line.strip() for line in above if len(line) <= 2 * _LONGEST_CAPTION and _WORDS.search(line)]
    lines = [line for line in lines if not line.startswith(("```", "STAGE:"))]
    near = lines[:_NEAR]
    candidates = [
        *(_undecorated(line) for line in near if _is_heading(line)),
        *prompted(lines),
        own,
        *(_undecorated(line) for line in near if not _FIGURE.search(line)),
        *near,
    ]
    return _shortened(next(filter(None, candidates), ""))


def heading_in(line: str) -> str:
    """The text of a line that is written as a heading, ends in a colon or is a shell command. Empty for any other."""
    if len(line := line.strip()) > 2 * _LONGEST_CAPTION or not _WORDS.search(line):
        return ""
    if commands := prompted([line]):
        return commands[0]
    return _undecorated(line) if line.endswith(":") or _is_heading(line) else ""


def _undecorated(line: str) -> str:
    if line[0] in "*#=~-":
        return line.strip(_DECORATION).removesuffix(":").rstrip("*")
    return line[:-1].rpartition(". ")[2] if line.endswith(":") else line


def prompted(lines: list[str]) -> list[str]:
    return [match[1] for line in lines if (match := _PROMPTED.fullmatch(line.strip()))]


def _shortened(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_CAPTION]


def _is_heading(line: str) -> bool:
    return bool(_HEADING.fullmatch(line)) and not _RESULT.search(line)
