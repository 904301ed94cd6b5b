"""Builds the syntax tree as the parser reduces each rule of the grammar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from lark import Token

from minibugs.errors import ModelError, Source, Span
from minibugs.limits import MAX_DEPTH, MAX_RANK
from minibugs.syntax.tree import (
    Bounds,
    Call,
    Definition,
    Expression,
    FileReference,
    Loop,
    Number,
    Program,
    Range,
    Relation,
    Variable,
)

GROUP = "("
"""The name of the call that stands for a pair of parentheses."""
SUBSCRIPTED = "["
"""That of the call which applies subscripts to its first argument."""
WHOLE_EXTENT = ","
"""That of the call which stands for an empty one among those subscripts."""
FREE_VARIABLE = "(free)"
"""That of the call which defines the s of `H(s) <- ...`, or the C and t of `D(C, t) <- ...`."""
FORMULA = "(formula)"
"""That of the call which stands for F(x) or D(C, t) as an argument: its node, and its variables."""
HAZARD_FORMULA = "(hazard)"
"""That of the call which stands for H(s) as the argument of a distribution."""

_SYNONYMS = {"|": "||", "&": "&&", "**": "^"}
_LOOSER_THAN_COLON = {"+", "-", "*", "/", "%*%", "%%", "%/%", "<", "<=", ">", ">=", "==", "!="}
_TAKE_FORMULAS = {
    **dict.fromkeys(["integral", "solution"], ("F", 1)),
    **dict.fromkeys(["ode", "ode.solution", "ode.block"], ("D", 2)),
}
"""Functions, each with the letter of its formula and the number of that one's variables."""
_LONG_CHAIN = 16
"""A longer sum is not nested term by term, which would pass the limit on depth."""


class _Linked(list[Relation]):
    """The two relations of a ~ statement that has a link on its left."""


class _Keyword(NamedTuple):
    name: str
    value: Expression


class TreeBuilder:
    """The parser's callbacks: one method for each rule, called with the rule's children."""

    def __init__(self, source: Source) -> None:
        self.program = Program(source)
        self._marks_outside: set[str] = set()

    def _span(self, first: Any, last: Any) -> Span:
        start = first.start_pos if isinstance(first, Token) else first.span.start
        end = last.end_pos if isinstance(last, Token) else last.span.end
        return Span(self.program.source, start or 0, end or 0)

    def _call(self, name: str, arguments: Iterable[Expression], span: Span) -> Call:
        arguments = tuple(arguments)
        return Call(_SYNONYMS.get(name, str(name)), arguments, span, _depth(arguments, span))

    def _binary(self, left: Expression, operator: str, right: Expression) -> Call:
        return self._call(operator, (left, right), self._span(left, right))

    def start(self, *parts: Any) -> Program:
        self.program.relations = parts[-1]
        return self.program

    def title(self, *_: Token) -> None:
        pass

    def constants(self, *constants: Relation) -> None:
        self.program.marks.add("bugs")
        self.program.constants += constants

    def constant(self, name: Token, value: Expression) -> Relation:
        return Relation(self.variable(name), value, False, self._span(name, value))

    def declarations(self, *variables: Variable) -> None:
        self.program.declarations += variables

    def data_files(self, *files: FileReference) -> None:
        self.program.marks.add("bugs")
        self.program.data_files += files

    def data_file(self, *tokens: Token) -> FileReference:
        *names, path = tokens
        return FileReference(tuple(map(str, names)), path[1:-1], self._span(path, path))

    def inits_file(self, *tokens: Token) -> None:
        self.program.inits_files.append(self.data_file(*tokens))

    def data_block(self, relations: list[Relation]) -> None:
        self.program.marks.add("jags")
        self.program.data_relations += relations

    def nimble_code(self, *_: Token) -> None:
        self.program.marks.add("nimbleCode")

    def inclusion(self, path: Token) -> None:
        self.program.inclusions += (self.data_file(path),)

    def parameter(self, variable: Variable, default: Expression | None) -> Any:
        return variable, default

    def parameters(self, _left: Token, *parts: Any) -> Any:
        self._marks_outside = set(self.program.marks)
        return parts[:-1]

    def function_body(self, left: Token, *parts: Any) -> Any:
        *statements, result, right = parts
        if result is None:
            hint = "end it with return(...)"
            raise ModelError("this function gives no result", self._span(right, right), hint)
        return self.unbraced(*statements), result

    def function(self, name: Token, parameters: Any, body: Any) -> None:
        self._define(name, parameters, *(body if isinstance(body[0], list) else ([], body)))

    def distribution(self, name: Token, parameters: Any, body: list[Relation]) -> None:
        self._define(name, parameters, body, None)

    def _define(
        self, name: Token, parameters: Any, body: list[Relation], result: Expression | None
    ) -> None:
        # Its ^ says nothing of the model's dialect, but its dnorm(x, 0, 2, log = 1) may be R's.
        self.program.marks &= {*self._marks_outside, "nimble"}
        variables = tuple(variable for variable, _ in parameters)
        defaults = {variable.name: value for variable, value in parameters if value is not None}
        span = self._span(name, name)
        self.program.definitions += (
            Definition(str(name), variables, defaults, body, result, span),
        )

    def block(self, _left: Token, *parts: Any) -> list[Relation]:
        return self.unbraced(*parts[:-1])

    def unbraced(self, *parts: Any) -> list[Relation]:
        relations: list[Relation] = []
        last = None
        for part in parts:
            if not isinstance(part, Bounds):
                last = part[-1] if isinstance(part, _Linked) else part
                relations += part if isinstance(part, list) else [part]
            elif isinstance(last, Relation) and last.stochastic:
                last.bounds += (part,)
            else:
                raise ModelError(
                    f"{part.kind}(,) bounds a distribution, and none comes before it",
                    part.span,
                    "put it right after one, as in x ~ dnorm(0, 1) T(0,)",
                )
        return relations

    def loop(
        self, keyword: Token, counter: Token | None, over: Expression, body: list[Relation]
    ) -> list[Relation]:
        loop = Loop(counter and str(counter), over, self._span(keyword, over))
        for relation in body:
            relation.loops = (loop, *relation.loops)
            require_depth(len(relation.loops), loop.span)
        return body

    def condition(
        self, keyword: Token, test: Expression, body: list[Relation], *otherwise: list[Relation]
    ) -> list[Relation]:
        relations = self.loop(keyword, None, test, body)
        for other in otherwise:
            self.program.marks.add("nimble")
            relations += self.loop(keyword, None, self._call("!", [test], test.span), other)
        return relations

    def stochastic(self, target: Variable | Call, distribution: Call) -> Any:
        if distribution.name in ("T", "I", "C"):
            raise ModelError("the extended grammar has a rule for this", distribution.span)
        return self._random(target, distribution, self._span(target, distribution))

    def bounded(self, target: Variable | Call, kind: Token, inner: Call, *rest: Any) -> Any:
        """T(distribution, lower, upper)."""
        self.program.marks.add("nimble")
        bounds = self.bounds(kind, *rest)._replace(kind="C" if kind == "C" else "T")
        return self._random(target, inner, self._span(target, bounds), bounds)

    def _random(self, target: Variable | Call, law: Call, span: Span, *bounds: Bounds) -> Any:
        """As in NIMBLE, logit(p) ~ d gives the distribution to a node logit_p."""
        if isinstance(target, Variable):
            if law.name in ("dweibPH", "dHazard"):
                law = law._replace(arguments=tuple(_with_time(x, target) for x in law.arguments))
            return Relation(target, law, True, span, bounds=bounds)
        self.program.marks.add("nimble")
        (variable,) = target.arguments
        assert isinstance(variable, Variable)
        linked = variable._replace(name=f"{target.name}_{variable.name}")
        random = Relation(linked, law, True, span, bounds=bounds)
        return _Linked([Relation(variable, linked, False, span, link=target), random])

    def deterministic(self, target: Variable | Call, *rest: Any) -> Any:
        value = rest[-1]
        span = self._span(target, value)
        if isinstance(target, Variable):
            return Relation(target, value, False, span)
        (variable,) = target.arguments
        assert isinstance(variable, Variable)
        if target.name in ("F", "H"):
            return _formula_statement(target, value, span)
        return Relation(variable, value, False, span, link=target)

    def derivative(self, name: Token, *parts: Any) -> list[Relation]:
        *variables, close, value = parts
        target = self.call(name, *variables, close)
        if name != "D":
            hint = "subscripts go in square brackets, and a derivative is written D(C[1], t)"
            raise ModelError(f"{name}() cannot stand on the left", target.span, hint)
        self.program.marks.add("bugs")
        return _formula_statement(target, value, self._span(target, value))

    def link(self, name: Token, variable: Variable, close: Token) -> Call:
        return self.call(name, variable, close)

    def bounds(
        self, kind: Token, lower: Expression | None, upper: Expression | None, close: Token
    ) -> Bounds:
        if kind == "C":
            self.program.marks.add("bugs")
        return Bounds(str(kind), lower, upper, self._span(kind, close))

    def range(self, first: Expression, last: Expression) -> Range:
        span = self._span(first, last)
        tight = self._tight(first, last) if _is_loose(first) or _is_loose(last) else None
        return Range(first, last, tight, span, _depth((first, last), span))

    def _tight(self, first: Expression, last: Expression) -> Expression:
        """The colon joins only the operands next to it."""
        if isinstance(last, Call) and _is_loose(last):
            left, right = last.arguments
            return self._binary(self._tight(first, left), last.name, right)
        if isinstance(first, Call) and _is_loose(first):
            left, right = first.arguments
            return self._binary(left, first.name, self._tight(right, last))
        return self.range(first, last)

    def chain(self, first: Expression, *rest: Any) -> Expression:
        pairs = list(zip(rest[::2], rest[1::2], strict=True))
        operators = {str(operator) for operator, _ in pairs}
        if len(pairs) > _LONG_CHAIN and operators <= {"+", "-"}:
            terms = [self._call("-", [x], x.span) if sign == "-" else x for sign, x in pairs]
            return self._balanced("+", [first, *terms])
        if len(pairs) > _LONG_CHAIN and operators in ({"*"}, {"&&"}, {"||"}):
            return self._balanced(rest[0], [first, *rest[1::2]])
        for operator, operand in pairs:
            if operator == "^":
                self.program.marks.add("jags")
            first = self._binary(first, operator, operand)
        return first

    either = both = sum = product = matrix = power = chain

    def _balanced(self, operator: str, terms: list[Expression]) -> Expression:
        """Keeps a generated sum or product of thousands of terms shallow."""
        if len(terms) == 1:
            return terms[0]
        halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
        left, right = (self._balanced(operator, half) for half in halves)
        return self._binary(left, operator, right)

    def comparison(self, *parts: Any) -> Expression:
        """`a < b < c` means `a < b && b < c`."""
        self.program.marks.add("jags")
        tests = [self._binary(*parts[k : k + 3]) for k in range(0, len(parts) - 2, 2)]
        return self.chain(tests[0], *(part for test in tests[1:] for part in ("&&", test)))

    def prefix(self, operator: Token, operand: Expression) -> Call:
        name = GROUP if operator == "+" else operator
        return self._call(name, [operand], self._span(operator, operand))

    def number(self, token: Token) -> Number:
        return Number(float(token.removesuffix("L")), self._span(token, token))

    def group(self, left: Token, inner: Expression, right: Token) -> Call:
        return self._call(GROUP, [inner], self._span(left, right))

    def variable(self, name: Token, *rest: Any) -> Variable:
        if not rest:
            return Variable(str(name), None, self._span(name, name))
        span = self._span(name, rest[-1])
        _require_rank(len(rest) - 1, span)
        return Variable(str(name), rest[:-1], span, _depth(rest[:-1], span))

    def call(self, name: Token, *rest: Any) -> Call:
        *parts, close = rest
        arguments = [part.value if isinstance(part, _Keyword) else part for part in parts]
        if name in _TAKE_FORMULAS:
            arguments = [_as_formula(argument, *_TAKE_FORMULAS[name]) for argument in arguments]
        call = self._call(name, arguments, self._span(name, close))
        keywords = tuple(part.name if isinstance(part, _Keyword) else None for part in parts)
        return call._replace(keywords=keywords) if any(keywords) else call

    def keyword(self, name: Token, value: Expression) -> _Keyword:
        self.program.marks.add("nimble")
        return _Keyword(str(name), value)

    def part(self, call: Call, part: Token) -> Call:
        """eigen(x)$values is a call of the function eigen$values."""
        self.program.marks.add("nimble")
        return call._replace(name=call.name + part, span=self._span(call, part))

    def subscripted(self, base: Expression, *rest: Any) -> Call:
        self.program.marks.add("nimble")
        span = self._span(base, rest[-1])
        _require_rank(len(rest) - 1, span)
        slots = [slot or Call(WHOLE_EXTENT, (), span) for slot in rest[:-1]]
        return self._call(SUBSCRIPTED, [base, *slots], span)


def _formula_of(call: Call, variable: Variable) -> Variable:
    """The node H(s)[i], for H(s[i])."""
    return variable._replace(name=f"{call.name}({variable.name})", span=call.span)


def _formula_statement(target: Call, value: Expression, span: Span) -> list[Relation]:
    """It defines its variables too, as other such statements may."""
    variables = [each for each in target.arguments if isinstance(each, Variable)]
    free = [Relation(each, Call(FREE_VARIABLE, (), target.span), False, span) for each in variables]
    return [*free, Relation(_formula_of(target, variables[0]), value, False, span)]


def is_free_variable(relation: Relation) -> bool:
    return isinstance(relation.value, Call) and relation.value.name == FREE_VARIABLE


def _as_formula(argument: Expression, letter: str, arity: int) -> Expression:
    if isinstance(argument, Call) and (argument.name, len(argument.arguments)) == (letter, arity):
        variables = [each for each in argument.arguments if isinstance(each, Variable)]
        if len(variables) == arity:
            parts = _formula_of(argument, variables[0]), *variables
            return argument._replace(name=FORMULA, arguments=parts)
    return argument


def _with_time(argument: Expression, time: Variable) -> Expression:
    match argument:
        case Call(name="H", arguments=(Variable() as variable,)):
            parts = _formula_of(argument, variable), variable, time
            return argument._replace(name=HAZARD_FORMULA, arguments=parts)
    return argument


def _require_rank(rank: int, span: Span) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"an array can have at most {MAX_RANK} subscripts", span)


def _is_loose(expression: Expression) -> bool:
    return (
        isinstance(expression, Call)
        and expression.name in _LOOSER_THAN_COLON
        and len(expression.arguments) == 2
    )


def _depth(parts: Iterable[Expression | None], span: Span) -> int:
    depth = 1 + max((part.depth for part in parts if part is not None), default=0)
    require_depth(depth, span)
    return depth


def require_depth(depth: int, span: Span) -> None:
    if depth > MAX_DEPTH:
        raise ModelError(
            f"this is nested more than {MAX_DEPTH} deep, which is the limit",
            span,
            "give the inner parts names of their own",
        )
