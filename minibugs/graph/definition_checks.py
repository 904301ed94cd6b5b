"""Refuses what the text of a user's definition alone shows to be wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from minibugs.algebra.flow import strong_components
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.functions import FUNCTIONS
from minibugs.errors import ModelError, did_you_mean
from minibugs.graph.distribution_functions import distributions_behind
from minibugs.graph.lowering import CONSTANTS_OF_R
from minibugs.graph.special_forms import FORMS, NEED_THE_GRAPH
from minibugs.graph.statements import require_known_link
from minibugs.limits import MAX_DEPTH
from minibugs.syntax.dependence import names_above
from minibugs.syntax.tree import Call, Definition, Expression, Variable, names_in, walk

PARTS = (
    "log.density",
    "lower",
    "upper",
    "valid",
    "discrete",
    "normalised",
    "cdf",
    "survival",
    "draw",
)
OF_THE_VALUE = ("log.density", "cdf", "survival")
_FLAGS = ("discrete", "normalised")
_MOST_TERMS = 100_000
"""In one definition, with all that it calls written out."""
_CALL_DEPTH = 4
"""Towards MAX_DEPTH, a call of a definition counts as this many brackets."""


def check_definitions(definitions: Sequence[Definition]) -> list[Definition]:
    """Gives them in an order in which each comes after those that it calls."""
    by_name: dict[str, Definition] = {}
    for definition in definitions:
        _require_new_name(definition, by_name)
        by_name[definition.name] = definition
        _check_parameters(definition)
        _check_names(definition, NEED_THE_GRAPH - {each.name for each in definitions})
        if definition.result:
            _check_function(definition)
        else:
            _check_distribution(definition)
    return _in_order_of_calls(by_name)


def _parts_of(definition: Definition) -> Iterator[Expression]:
    for relation in definition.body:
        yield from relation.expressions()
    for root in (*definition.defaults.values(), definition.result):
        yield from walk(root) if root else ()


def _require_new_name(definition: Definition, earlier: dict[str, Definition]) -> None:
    """A definition may take the place of a rarer built-in, as those grow in number."""
    name = definition.name
    if name in earlier:
        raise ModelError(
            f"{name} is defined twice, here and at {earlier[name].span}", definition.span
        )
    if name in FUNCTIONS.common or name in BY_NAME.common or name in (*FORMS, "T", "C", "I"):
        raise ModelError(f"{name} is built in", definition.span, "choose another name")


def _check_parameters(definition: Definition) -> None:
    seen: set[str] = set()
    for parameter in definition.parameters:
        if parameter.name in seen:
            raise ModelError(f"{parameter.name} is an argument twice", parameter.span)
        if any(parameter.subscripts or ()):
            hint = (
                f"write {parameter.name}[] for a vector, and length({parameter.name}) for its size"
            )
            raise ModelError("the brackets of an argument stay empty", parameter.span, hint)
        if default := definition.defaults.get(parameter.name):
            if not definition.result:
                raise ModelError("a distribution's parameters have no defaults", default.span)
            if names_in([default]) - seen - CONSTANTS_OF_R.keys():
                raise ModelError("a default can read only the arguments before it", default.span)
        seen.add(parameter.name)


def _check_names(definition: Definition, only_in_model: set[str]) -> None:
    arguments = {parameter.name for parameter in definition.parameters}
    known = arguments | {relation.target.name for relation in definition.body}
    unknown = names_in(filter(None, [definition.result]))
    for relation in definition.body:
        require_known_link(relation)
        unknown |= relation.names_read()
        if relation.target.name in arguments:
            words = f"{relation.target.name} is an argument of {definition.name}"
            raise ModelError(words, relation.target.span, "nothing can be updated; use a new name")
    unknown -= known | CONSTANTS_OF_R.keys()
    for part in _parts_of(definition):
        if isinstance(part, Variable) and part.name in unknown:
            usual = "a definition sees nothing of the model or the data; make it an argument"
            raise ModelError(
                f"{part.name} is neither an argument of {definition.name} nor defined in it",
                part.span,
                "write pi()"
                if part.name == "pi"
                else did_you_mean(part.name, sorted(known)) or usual,
            )
        if isinstance(part, Call) and part.name in only_in_model:
            raise ModelError(f"{part.name} can stand only in the model", part.span)


def _check_function(definition: Definition) -> None:
    for relation in definition.body:
        if relation.stochastic:
            hint = "give the random node to the function as an argument"
            raise ModelError("a function holds only formulas", relation.span, hint)


def _check_distribution(definition: Definition) -> None:
    x, targets = definition.parameters[0], {r.target.name: r.target for r in definition.body}
    for parameter in definition.parameters:
        if parameter.name in PARTS:
            words = f"{parameter.name} names a part of a distribution"
            raise ModelError(words, parameter.span, "call the argument something else")
    used = names_above(PARTS, definition.body)
    for name, target in targets.items():
        if name not in used and not any(name in r.names_read() for r in definition.body):
            hint = did_you_mean(name, PARTS) or f"the parts are {', '.join(PARTS)}"
            raise ModelError(
                f"{name} is no part of a distribution, and nothing reads it", target.span, hint
            )
    if "log.density" not in targets:
        hint = f"add log.density <- ..., as a formula of {x.name} and the other arguments"
        raise ModelError(f"{definition.name} has no log.density", definition.span, hint)
    if len(x.subscripts or ()) > 1:
        raise ModelError("the value can be a single number or a vector", x.span)
    random = {relation.target.name for relation in definition.body if relation.stochastic}
    for part in (part for part in PARTS if part in targets):
        if x.subscripts and part in ("cdf", "survival"):
            raise ModelError(f"a vector has no {part}", targets[part].span)
        barred = set() if part == "draw" else set(random)
        if part in _FLAGS:
            barred |= {parameter.name for parameter in definition.parameters}
        elif part not in OF_THE_VALUE and not x.subscripts:
            barred.add(x.name)
        for name in sorted(barred & names_above([part], definition.body))[:1]:
            hint = "~ serves only to make the draw" if name in random else ""
            raise ModelError(f"{part} cannot depend on {name}", targets[part].span, hint)


def _in_order_of_calls(definitions: dict[str, Definition]) -> list[Definition]:
    calls = {
        name: [
            callee
            for part in _parts_of(definition)
            if isinstance(part, Call)
            for callee in {part.name, *distributions_behind(part.name)}
            if callee in definitions
        ]
        for name, definition in definitions.items()
    }
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for name, *others in strong_components(calls):
        definition, parts = definitions[name], list(_parts_of(definitions[name]))
        if others or name in calls[name]:
            through = f", through {others[0]}" if others else ""
            hint = "write a loop in which each element is a formula of the one before"
            raise ModelError(f"{name} calls itself{through}", definition.span, hint)
        sizes[name] = len(parts) + sum(sizes[callee] for callee in calls[name])
        depths[name] = _CALL_DEPTH + max(part.depth for part in parts)
        depths[name] += max((depths[callee] for callee in calls[name]), default=0)
        if sizes[name] > _MOST_TERMS or depths[name] > MAX_DEPTH:
            raise ModelError(
                f"{name}, with all that it calls, has more than {_MOST_TERMS:,} terms or is nested "
                f"more than {MAX_DEPTH} deep, which are the limits",
                definition.span,
            )
    return [definitions[name] for name in sizes]
