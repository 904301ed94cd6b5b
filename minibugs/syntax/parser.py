"""Model text to a syntax tree, or to a message that says what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from minibugs.bundled_files import bundled
from minibugs.errors import ModelError, Source, Span, UsageError
from minibugs.syntax.builder import TreeBuilder
from minibugs.syntax.tree import Expression, Program

# What a word processor or a PDF puts in place of the characters that were typed.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u223c\u02dc\u201c\u201d\u2018\u2019", "--~~\"\"''")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_STRAY_STATEMENT = re.compile(
    r"(?:\s|;|#[^\n]*\n)*+(\}|for\s*\(|[\w.]+(\([^\n~<]*\)|\[[^\n~<]*\])?\s*(~|<-))"
)
_builder: ContextVar[TreeBuilder] = ContextVar("builder")


class _ToCurrentBuilder:
    """Lets one parser serve many files and threads, each with its own builder."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_") or not hasattr(TreeBuilder, rule):
            raise AttributeError(rule)
        method = getattr(TreeBuilder, rule)
        return lambda parts: method(_builder.get(), *parts)


@cache
def _lark() -> Lark:
    grammar = (bundled("grammar") / "bugs.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_ToCurrentBuilder())


def parse(source: Source) -> Program:
    """Reads up to the model's closing brace, since published files go on with data and prose."""
    _builder.set(TreeBuilder(source))
    parser = _lark().parse_interactive(source.text.translate(_TYPOGRAPHY))
    open_brackets: list[Token] = []
    previous, in_data_block = None, False
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            if token in _CLOSERS:
                if not open_brackets:
                    in_data_block = previous is not None and previous.type == "_DATA"
                open_brackets.append(token)
            elif token in _CLOSERS.values():
                open_brackets.pop()
            previous = token
            if token == "}" and not open_brackets and not in_data_block:
                break
        program: Program = parser.feed_eof(previous)
    except UnexpectedCharacters as error:
        raise _bad_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _bad_token(source, error, previous, open_brackets) from None
    assert previous is not None
    program.appendix = previous.end_pos or 0
    if stray := _STRAY_STATEMENT.match(source.text, program.appendix):
        raise ModelError(
            f"the model ended at the }} on line {previous.line}, but statements go on here",
            Span(source, *stray.span(1)),
            "remove the } that comes too early, or add the { that it should close",
        )
    return program


def parse_expression(text: str, what: str, shown: str = "") -> Expression:
    """One expression from a command line or a call, such as a monitor."""
    prefix, suffix = "{x <- ", "\n}"
    try:
        program = parse(Source(what, prefix + text + suffix))
        (relation,) = program.relations
    except (ModelError, ValueError):
        raise UsageError(
            f"cannot read the {what} {shown or text!r}", hint="write it as you would in the model"
        ) from None
    return relation.value


def _span(source: Source, token: Token) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


def _bad_character(source: Source, position: int) -> ModelError:
    span = Span(source, position, position + 1)
    if source.text.startswith("/*", position):
        return ModelError("this comment is never closed", span, "end it with */")
    hint = "names hold letters, digits, dots and underscores; comments start with #"
    return ModelError(f"{source.text[position]!r} has no meaning in a model", span, hint)


def _bad_token(
    source: Source, error: UnexpectedToken, previous: Token | None, open_brackets: list[Token]
) -> ModelError:
    token, expected = error.token, set(error.accepts or error.expected)
    span = _span(source, token)
    opener = open_brackets[-1] if open_brackets else None
    if opener is None:
        found = "the file holds no model" if token.type == "$END" else f"unexpected {str(token)!r}"
        return ModelError(found, span, "a model looks like: model { theta ~ dbeta(1, 1) }")
    on_later_line = previous is not None and (token.line or 0) > (previous.line or 0)
    if token.type == "$END" or (opener != "{" and "COMMA" in expected and on_later_line):
        return ModelError(
            f"this {opener} is never closed",
            _span(source, opener),
            f"add the missing {_CLOSERS[opener]}",
        )
    if "NUMBER" in expected:
        hint = f"a number, a name or ( must follow {str(previous)!r}"
    elif token in _CLOSERS.values():
        hint = f"the innermost open bracket is the {opener} on line {opener.line}"
    elif "TILDE" in expected:
        hint = "a node is followed by ~ and its distribution, or by <- and its value"
    elif "_IN" in expected:
        hint = "a loop looks like: for (i in 1:N) { ... }"
    elif previous == "else" or token == "else":
        hint = "there is no else; use ifelse(test, a, b)"
    elif opener != "{":
        hint = f"a comma, an operator or {_CLOSERS[opener]} is missing before it"
    else:
        hint = "a statement looks like: x ~ dnorm(0, 1) or y <- 2 * x"
    return ModelError(f"unexpected {str(token)!r}", span, hint)
