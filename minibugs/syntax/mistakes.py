"""Says what is wrong with text that the grammar refuses, from the tokens that came before."""

from __future__ import annotations

import re

from lark import Token

from minibugs.errors import ModelError, Source, Span
from minibugs.syntax.builder import require_depth

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ARITHMETIC = ("PLUS", "MINUS", "TIMES", "OVER")
_EXAMPLE = "a model looks like: model { theta ~ dbeta(1, 1) }"
_LOOP = "a loop looks like: for (i in 1:N) { ... }"
_CONDITION = "write if (test) { ... } else { ... } or, inside a formula, ifelse(test, a, b)"
_STATEMENT = "a statement looks like: x ~ dnorm(0, 1) or y <- 2 * x"
_OTHER_KINDS_OF_FILE = {
    r"\A\s*list\s*\(": "this looks like data; name the model first, and the data with --data",
    r"(?m)^\s*(transformed )?parameters\s*\{": "this looks like Stan, which is another language",
    r"[\"']\s*(model|data)\s*\{": "this looks like R code; keep only the text between the quotes",
    r"\A[^{]*nimbleFunction": "write a nimbleFunction as name <- function(x) ... or, for a "
    "distribution, as name <- distribution(x, ...) { log.density <- ... }",
}
_CHARACTER_HINTS = {
    "%": "comments start with #; the operators with a percent sign are %*%, %% and %/%",
    "$": "use the column's own name, and give the table as data",
    "?": "for a choice, write ifelse(test, a, b)",
    "'": "for a transpose, write t(x)",
    '"': "a model holds no text; labels in the data are given numbers",
    "_": "a name must start with a letter",
    ".": "a name must start with a letter, and a range is written 1:N",
}


class Trail:
    """The tokens that the parser has accepted, and the brackets that are open after them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tokens: list[Token] = []
        self.is_complete = False
        """Whether the model's own block has been closed."""
        self._open: list[int] = []
        self._opener_of: dict[int, int] = {}

    def add(self, token: Token) -> None:
        if token in _CLOSERS:
            self._open.append(len(self.tokens))
            require_depth(len(self._open) - 1, self._span(token))
        elif token in _CLOSERS.values():
            opener = self._opener_of[len(self.tokens)] = self._open.pop()
            self.is_complete = token == "}" and not self._open and not self._is_in_header(opener)
        self.tokens.append(token)

    @property
    def is_in_brackets(self) -> bool:
        return bool(self._open)

    def _owner(self, place: int) -> Token:
        """The token before this one or, if that closes brackets, before those."""
        return self.tokens[max(self._opener_of.get(place - 1, place) - 1, 0)]

    def _is_in_header(self, brace: int) -> bool:
        """Whether it opens a data block or a definition."""
        return self._owner(brace).type in ("_DATA", "_FUNCTION", "_DISTRIBUTION")

    def _misplaced_definition(self) -> ModelError | None:
        for arrow, word, bracket in zip(
            self.tokens, self.tokens[1:], self.tokens[2:], strict=False
        ):
            if word in ("function", "distribution") and arrow in ("<-", "=") and bracket == "(":
                hint = "move it up, out of any braces"
                return ModelError("a definition must come before the model", self._span(word), hint)
        return None

    def _lacks_return(self) -> bool:
        """Whether the text is directly in the braces of a function that has no return."""
        if len(self._open) != 1 or self._owner(self._open[0]).type != "_FUNCTION":
            return False
        rest = self.source.text[self.tokens[-1].start_pos :].partition("}")[0]
        return self.tokens[self._open[0]] == "{" and "return" not in rest

    def _span(self, first: Token, last: Token | None = None) -> Span:
        return Span(self.source, first.start_pos or 0, (last or first).end_pos or 0)

    def _back(self, steps: int) -> str:
        return str(self.tokens[-steps]) if steps <= len(self.tokens) else ""

    def _other_kind_of_file(self) -> str:
        hints = _OTHER_KINDS_OF_FILE.items()
        return next((hint for sign, hint in hints if re.search(sign, self.source.text)), "")

    def bad_character(self, position: int) -> ModelError:
        span, character = Span(self.source, position, position + 1), self.source.text[position]
        if self.source.text.startswith("/*", position):
            return ModelError("this comment is never closed", span, "end it with */")
        usual = "names hold letters, digits, dots and underscores; comments start with #"
        hint = self._other_kind_of_file() or _CHARACTER_HINTS.get(character, usual)
        return ModelError(f"{character!r} has no meaning in a model", span, hint)

    def bad_token(self, token: Token, expected: set[str]) -> ModelError:
        other_kind = self._other_kind_of_file()
        if not self._open and token.type == "$END":
            return ModelError(f"{self.source.name} holds no model", hint=other_kind or _EXAMPLE)
        unexpected = f"unexpected {str(token)[:30]!r}"
        if token.type != "$END" and (other_kind or not self._open):
            return ModelError(unexpected, self._span(token), other_kind or _EXAMPLE)
        if token == "else":
            return ModelError("this else follows no if", self._span(token), _CONDITION)
        if error := self._misplaced_definition():
            return error
        if token.type != "$END" and self._lacks_return():
            hint = "a function in braces ends with return(...), after any statements"
            return ModelError(unexpected, self._span(token), hint)
        opener = self.tokens[self._open[-1]]
        on_later_line = (token.line or 0) > (self.tokens[-1].line or 0)
        goes_on = on_later_line and token.type in ("NAME", "FOR", "RBRACE")
        if token.type == "$END" or (opener != "{" and goes_on):
            opener = self._unclosed_brace() if opener == "{" else opener
            hint = f"add the missing {_CLOSERS[opener]}"
            return ModelError(f"this {opener} is never closed", self._span(opener), hint)
        if "TILDE" in expected and (error := self._unfinished_statement(token, on_later_line)):
            return error
        return ModelError(unexpected, self._span(token), self._hint(token, expected, opener))

    def _unclosed_brace(self) -> Token:
        """A later } takes the place of a missing one, so the layout has to tell which it is."""
        lines = self.source.text.expandtabs().split("\n")

        def indent(token: Token) -> int:
            line = lines[(token.line or 1) - 1]
            return len(line) - len(line.lstrip())

        for closer, opener in self._opener_of.items():
            if self.tokens[closer] == "}" and indent(self.tokens[closer]) < indent(
                self.tokens[opener]
            ):
                return self.tokens[opener]
        return self.tokens[self._open[-1]]

    def _unfinished_statement(self, token: Token, on_later_line: bool) -> ModelError | None:
        """A name was taken for the start of a statement, and the fault lies with that name."""
        last = len(self.tokens) - 1
        first = self._opener_of[last] - 1 if last in self._opener_of else last
        name, before = self.tokens[first], self.tokens[first - 1]
        span = self._span(name, self.tokens[last])
        if name == "else":
            return ModelError("this else follows no if", span, _CONDITION)
        if name.lower() in ("for", "while"):
            return ModelError("this loop cannot be read", span, _LOOP)
        if before.line == name.line and before not in ("{", "}", ";"):
            if name in ("T", "C", "I"):
                hint = f"bounds go in round brackets, as in {name}(0,)"
            else:
                hint = "an operator such as * is missing before it"
            return ModelError(f"unexpected {span.text!r}", span, hint)
        if on_later_line or token in ("}", ";"):
            return ModelError(f"{span.text} is not a whole statement", span, _STATEMENT)
        return None

    def _hint(self, token: Token, expected: set[str], opener: Token) -> str:
        previous, owner = self._back(1), self.tokens[max(self._open[-1] - 1, 0)]
        if self.source.text.startswith("//", token.start_pos) or previous + token == "//":
            return "comments start with #"
        if token.type == "PART":
            return _CHARACTER_HINTS["$"]
        if token.type == "STRING":
            return _CHARACTER_HINTS['"']
        if owner.lower() in ("for", "while") and opener == "(":
            return _LOOP
        if owner == "return":
            return "return(...) stands once, at the end; for a choice, write ifelse(test, a, b)"
        if owner == "D":
            return "a differential equation is written D(C[1], t) <- ..., with names for C and t"
        if owner.type == "BOUND" and self.tokens[self._open[-1] - 2] == "~":
            return f"write the distribution and both bounds, as in {owner}(dnorm(0, 1), 0, Inf)"
        if owner.type == "BOUND":
            return f"write both slots, and leave one empty if need be, as in {owner}(0,)"
        if "~" in (previous, self._back(2)):
            return "~ is followed by a distribution, as in ~ dnorm(0, 1); for a formula use <-"
        if previous + token == "->":
            return "the arrow points left, as in y <- 2 * x"
        if expected == {"MINUS"}:
            return "a node is followed by ~ and its distribution, or by <- and its value"
        if "NUMBER" in expected:
            return f"a number, a name or ( must follow {previous!r}"
        if token in _CLOSERS.values():
            if opener == "{":
                return "it closes nothing; remove it, or add the bracket that it should close"
            return (
                f"the {opener} on line {opener.line} must first be closed with {_CLOSERS[opener]}"
            )
        if token == "[":
            return "subscripts go in one pair of brackets, as in x[i, j]"
        if "TILDE" in expected:
            return "a node is followed by ~ and its distribution, or by <- and its value"
        if opener != "{":
            return self._hint_in_brackets(token, opener)
        if previous == ")" and token.type in _ARITHMETIC:
            return "a distribution cannot be part of a formula; give it a node of its own"
        if token == "(" and "TIMES" in expected:
            return "an operator such as * is missing before it"
        return _STATEMENT

    def _hint_in_brackets(self, token: Token, opener: Token) -> str:
        if token.type in _ARITHMETIC:
            return "the left side is one node, with at most a link such as logit(p[i]) around it"
        if token == "=":
            return "a test for equality is =="
        if token == "<-":
            return "to compare with a negative number, leave a space: x < -1"
        return f"a comma, an operator or {_CLOSERS[opener]} is missing before it"
