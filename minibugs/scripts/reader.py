"""A script's text to a list of commands, with those of the scripts that it runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from minibugs.errors import DataError, MinibugsError, Source, Span, did_you_mean
from minibugs.limits import MAX_CHAINS
from minibugs.text import read_source

_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_FILE = rf"""{_QUOTED}|<(?:{_QUOTED})>|[^\s,"']+"""
_COUNT = r"[0-9]{1,15}"
_NODE = r"[^\W\d_][\w.]*(?:\s*\[[^\[\]]*\])?"
_MOST_COMMANDS = 100_000
"""Scripts that run each other many times over are refused before they fill the memory."""
_DEEPEST_RUN = 20
"""A deeper nest of `run` commands is a script that runs itself."""


class _Form(NamedTuple):
    argument: str = ""
    example: str = ""
    """Of what follows the command's words. It has every option that the command takes."""


_FORMS = {
    "load": _Form(_FILE, "glm"),
    "unload": _Form(_FILE, "glm"),
    "model in": _Form(_FILE, '"model.bug"'),
    "model clear": _Form(),
    "data in": _Form(_FILE, '"data.R"'),
    "data to": _Form(_FILE, '"data.R"'),
    "data clear": _Form(),
    "compile": _Form("", ", nchains(4)"),
    "parameters in": _Form(_FILE, '"inits.R", chain(1)'),
    "parameters to": _Form(_FILE, '"last.R", chain(1)'),
    "initialize": _Form(),
    "adapt": _Form(_COUNT, "1000, by(100)"),
    "forceadapt": _Form(_COUNT, "1000"),
    "update": _Form(_COUNT, "1000, by(100)"),
    "monitor clear": _Form(_NODE, "theta, type(trace)"),
    "monitor": _Form(_NODE, "theta[1:2], thin(10) type(trace)"),
    "coda": _Form(rf"\*|{_NODE}", "*, stem(out)"),
    "samplers to": _Form(_FILE, '"samplers.txt"'),
    "set factory": _Form(rf"(?:{_FILE})\s+(?:on|off)", '"glm::Generic" off, type(sampler)'),
    "set seed": _Form(rf"-?{_COUNT}", "1234"),
    "list modules": _Form(),
    "list factories": _Form("", ", type(sampler)"),
    "cd": _Form(_FILE, '"folder"'),
    "pwd": _Form(),
    "dir": _Form(),
    "run": _Form(_FILE, '"other.cmd"'),
    "exit": _Form(),
}
_SYNONYMS = {"inits in": "parameters in", "inits to": "parameters to", "monitor set": "monitor"}
_WORDS = sorted([*_FORMS, *_SYNONYMS], key=len, reverse=True)
_HEAD = re.compile("(?:" + "|".join(_WORDS).replace(" ", r"\s+") + r")(?![\w.])\s*")
_OPTION = re.compile(rf"[\s,]*+(\w+)\s*\(\s*({_QUOTED}|[^\s()]+)\s*\)")
_COMMENT = re.compile(rf"({_QUOTED})|#[^\n]*|/\*.*?(?:\*/|(\Z))", re.DOTALL)
_COUNTED = ("nchains", "chain", "thin")


class Command(NamedTuple):
    """One checked command of a script, with its place in the file."""

    name: str
    argument: str
    options: dict[str, str]
    span: Span
    folder: Path
    """Where `cd` has led by this line. The process itself never changes its folder."""
    chains: int
    """As many as the last `compile` before it asked for, or 0."""

    @property
    def path(self) -> Path:
        return self.folder / self.argument

    def count(self, option: str) -> int:
        return int(self.options.get(option, 1))

    def error(self, message: str, hint: str = "") -> DataError:
        return DataError(message, self.span, hint)

    def located(self, error: MinibugsError) -> MinibugsError:
        """The error at this command, unless it has a place of its own in some file."""
        return error if error.span else self.error(error.message, error.hint)


def read_script(source: Source) -> list[Command]:
    """Up to the first `exit`. Nothing is run, so a fault on any line is found before all work."""
    commands: list[Command] = []
    scripts, folder, chains = [_lines(source)], Path(), 0
    while scripts:
        if (line := next(scripts[-1], None)) is None:
            scripts.pop()
            continue
        commands.append(command := _command(*line, folder, chains))
        if len(scripts) > _DEEPEST_RUN or len(commands) > _MOST_COMMANDS:
            limits = f"{_MOST_COMMANDS:,} commands, and {_DEEPEST_RUN} scripts inside one another"
            raise command.error(f"the limits are {limits}", "does a script run itself?")
        if command.name == "exit":
            break
        if command.name == "compile" and (chains := command.count("nchains")) > MAX_CHAINS:
            raise command.error(f"the limit is {MAX_CHAINS:,} chains")
        if 0 < chains < command.count("chain"):
            raise command.error(f"there is no such chain: the model has nchains({chains})")
        if command.name == "cd" and not os.path.isdir(folder := command.path):
            raise command.error(f"there is no folder {folder}")
        if command.name == "run":
            try:
                scripts.append(_lines(read_source(command.path)))
            except DataError as error:
                raise command.located(error) from None
    return commands


def _lines(source: Source) -> Iterator[tuple[str, Span]]:
    """Comments turn into as many spaces, so that places stay as they are in the file."""

    def blank(match: re.Match[str]) -> str:
        if match[2] is not None:
            span = Span(source, match.start(), match.start() + 2)
            raise DataError("this comment is never closed", span, "end it with */")
        return match[1] or re.sub(".", " ", match[0])

    for line in re.finditer(r"\S(?:.*\S)?", _COMMENT.sub(blank, source.text)):
        yield line[0], Span(source, *line.span())


def _unquoted(text: str) -> str:
    """JAGS passes over angle brackets, and runjags puts them round a file's name."""
    quoted = re.fullmatch(rf"<?({_QUOTED})>?", text)
    return quoted[1][1:-1] if quoted else text


def _command(text: str, span: Span, folder: Path, chains: int) -> Command:
    if not (head := _HEAD.match(text)):
        raise _no_command(text, span)
    words = " ".join(head[0].split())
    name = _SYNONYMS.get(words, words)
    form, options = _FORMS[name], {}
    argument = re.compile(form.argument).match(text, head.end())
    place = (argument or head).end()
    while (option := _OPTION.match(text, place)) and f" {option[1]}(" in form.example:
        options[option[1]], place = _unquoted(option[2]), option.end()
        if option[1] in _COUNTED and not (re.fullmatch(_COUNT, option[2]) and int(option[2])):
            where = Span(span.source, span.start + option.start(2), span.start + option.end(2))
            raise DataError(f"{option[1]} must be a whole number, 1 or more", where)
    rest = text[place:].lstrip()
    if rest or not argument:
        raise DataError(
            f"cannot read this {words} command",
            Span(span.source, span.end - len(rest or text), span.end),
            f"write one to a line, as in: {words} {form.example}".replace(" ,", ",").rstrip(),
        )
    return Command(name, _unquoted(argument[0]), options, span, folder, chains)


def _no_command(text: str, span: Span) -> DataError:
    word = re.split(r"\W", text)[0]
    if word == "system":
        return DataError("a script may not run other programs", span, "run this in your shell")
    listed = " or ".join(name for name in _WORDS if name.startswith(f"{word} "))
    hint = f"write {listed}" if listed else did_you_mean(text[:30].split()[0], _WORDS)
    if re.match(r"(model|data)\s*\{|var\b", text):
        hint = f"if this is a model, write: minibugs run {span.source.name}"
    return DataError("this is not a command of a JAGS script", span, hint)
