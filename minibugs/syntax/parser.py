"""Model text to a syntax tree."""

from __future__ import annotations

import io
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import lark
from lark import Lark, UnexpectedCharacters, UnexpectedToken

from minibugs.bundled_files import bundled
from minibugs.disk_cache import cached
from minibugs.errors import ModelError, Source, Span, UsageError
from minibugs.syntax.builder import TreeBuilder
from minibugs.syntax.mistakes import Trail
from minibugs.syntax.tree import Expression, Program

# What a word processor or a PDF puts in place of the characters that were typed.
_TYPOGRAPHY = str.maketrans(
    "\u2212\u2013\u2010\u2011\u223c\u02dc\u2217\u00d7\u02c6\u2190\u201c\u201d\u2018\u2019\u200b\ufeff",
    "----~~**^=\"\"''  ",
)
_COMMENT = re.compile(r"#.*|/\*(?s:.*?)(\*/|\Z)")
_STATEMENT = r"(?P<start>for\s*\(|[\w.]+(\([^\n~<]*\)|\[[^\n~<]*\])?\s*(~|<[ \t]*-))"
_WORDS_OF_THE_HEADER = ("_MODEL", "_CONST", "_VAR", "_DATA", "_INITS")
_NIMBLE_CODE = r"(?m)^[ \t]*+(?P<start>([\w.]++\s*+(<-|=)\s*+)?(nimble::)?nimbleCode)\s*\("
_MODEL_BLOCK = r"(?im)^[ \t]*+(?P<start>model)\s*+\{"
_DEFINITION = r"[\w.]++\s*+(<-|=)\s*+(function|distribution)\s*+\(\s*+[^\s)]"
_FORMULA_IN_BRACES = (
    r"(\bfunction\s*+\(\s*+[^\s)][^{}\n]*+\s*+)\{((?:(?!<-|\breturn\b)[^{}~;])++)\}"
)
"""As in function(x) { x^2 }. No grammar can tell that from a statement by its first token."""
_NOT_A_SCRIPT = rf"""\A\s*+({_DEFINITION}|include\s*+["'])|\bmodel\s*+\{{"""
"""Text above a nimbleCode that starts with a definition is read, and so is an earlier model."""
_builder: ContextVar[TreeBuilder] = ContextVar("builder")


class _ToCurrentBuilder:
    """Lets one parser serve many files and threads, each with its own builder."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_") or not hasattr(TreeBuilder, rule):
            raise AttributeError(rule)
        method = getattr(TreeBuilder, rule)
        return lambda parts: method(_builder.get(), *parts)


@cache
def _lark(*files: str) -> Lark:
    grammar = "".join((bundled("grammar") / file).read_text(encoding="utf-8") for file in files)
    key = repr((lark.__version__, sys.version, grammar))
    saved = pickle.loads(cached(key, lambda: _tables(grammar)))
    saved["data"]["options"]["transformer"] = _ToCurrentBuilder()
    return Lark.load(saved)


def _tables(grammar: str) -> bytes:
    """Building them takes ten times as long as loading them."""
    Lark(grammar, parser="lalr").save(file := io.BytesIO())
    return file.getvalue()


def parse(source: Source) -> Program:
    """Reads up to the model's closing brace, since published files go on with data and prose.

    The files that it includes are not read; `minibugs.syntax.inclusion` does that.
    """
    text = source.text.translate(_TYPOGRAPHY)
    if "nimbleCode" not in text:
        with suppress(ModelError):
            return _parsed(_lark("bugs.lark"), source, text)
    text, notes = _without_script(source, text)
    text = re.sub(_FORMULA_IN_BRACES, r"\1(\2)", text)
    program = _parsed(_lark("bugs.lark", "extensions.lark"), source, text)
    program.notes += notes
    return program


def _parsed(grammar: Lark, source: Source, text: str) -> Program:
    _builder.set(TreeBuilder(source))
    parser: Any = grammar.parse_interactive(text)
    trail = Trail(source)
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            if trail.is_in_brackets and token.type in _WORDS_OF_THE_HEADER:
                token = token.update(type="NAME")  # the lexer expects them after any expression
            parser.feed_token(token)
            trail.add(token)
            if trail.is_complete:
                break
        program: Program = parser.feed_eof()
    except UnexpectedCharacters as error:
        raise trail.bad_character(error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise trail.bad_token(error.token, parser.accepts()) from None
    program.appendix = trail.tokens[-1].end_pos or 0
    _check_appendix(program)
    return program


def _blank(found: re.Match[str]) -> str:
    return re.sub(r".", " ", found[0])


def _without_script(source: Source, text: str) -> tuple[str, list[str]]:
    """Blanks out the R code above a nimbleCode, and gives any note on that."""
    plain = _COMMENT.sub(_blank, text)
    if not (start := re.search(_NIMBLE_CODE, plain)):
        return text, []
    above = re.sub(r"\b(library|require)\([^()]*\)", _blank, plain[: start.start()])
    if re.search(_NOT_A_SCRIPT, above):
        return above + text[start.start() :], []
    where = Span(source, start.start(), start.end())
    notes = [f"{where}: the R code above the model is not read"] if above.strip() else []
    return re.sub(r".", " ", above) + text[start.start() :], notes


def _check_appendix(program: Program) -> None:
    """Nothing that belongs to the model may be passed over in silence."""
    source, end = program.source, program.appendix
    rest = _COMMENT.sub(lambda comment: " " * len(comment[0]), source.text[end:])
    last_line = Span(source, end - 1, end).line

    def span_of(found: re.Match[str]) -> Span:
        return Span(source, end + found.start("start"), end + found.end("start"))

    stray = re.match(r"[\s;}]*+" + _STATEMENT, rest)
    if stray and re.match(_DEFINITION, rest[stray.start("start") :]):
        raise ModelError("a definition must come before the model", span_of(stray), "move it up")
    if not stray and rest.count("}") > rest.count("{"):
        stray = re.search(r"(?m)^[ \t]*+" + _STATEMENT, rest[: rest.rfind("}")])
    if stray:
        raise ModelError(
            f"the model ended at the }} on line {last_line}, but statements go on here",
            span_of(stray),
            "remove the } that comes too early, or add the { that it should close",
        )
    if block := re.search(r"(?m)^[ \t]*+(?P<start>data)\s*+\{", rest):
        raise ModelError("a data block must come before the model", span_of(block), "move it up")
    second = _NIMBLE_CODE if "nimbleCode" in program.marks else _MODEL_BLOCK
    if other := re.search(second, rest):
        program.notes.append(f"{span_of(other)}: only the first model in the file is read")


def parse_expression(text: str, what: str, shown: str = "") -> Expression:
    """One expression from a command line or a call, such as a monitor."""
    unreadable = UsageError(
        f"cannot read the {what} {shown or text!r}", hint="write it as you would in the model"
    )
    try:
        program = parse(Source(what, "{x <- " + text + "\n}"))
    except ModelError:
        raise unreadable from None
    if len(program.relations) != 1 or program.appendix < len(program.source.text):
        raise unreadable
    return program.relations[0].value
