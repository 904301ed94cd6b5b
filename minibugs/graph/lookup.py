"""Finds the function or distribution that a call names, or says what the user may have meant."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.distributions import unsupported_family
from minibugs.catalog.function import Function
from minibugs.catalog.functions import FUNCTIONS
from minibugs.errors import ModelError, did_you_mean
from minibugs.graph.context import Context
from minibugs.syntax.tree import Call, Variable

_DISTRIBUTIONS_ELSEWHERE = {
    "normal gaussian n": "dnorm(mean, precision)",
    "uniform u": "dunif(a, b)",
    "bernoulli": "dbern(p)",
    "binomial": "dbin(p, n)",
    "poisson": "dpois(lambda)",
    "categorical": "dcat(p[])",
    "dirichlet": "ddirch(alpha[])",
    "multinom multinomial": "dmulti(p[], n)",
    "exponential": "dexp(lambda)",
    "lognormal lognorm": "dlnorm(mu, tau)",
    "mvnorm mvn": "dmnorm(mu[], precision[,])",
    "wishart": "dwish(R[,], k)",
    "laplace": "ddexp(mu, tau)",
    "student student_t": "dt(mu, tau, k)",
    "cauchy": "dt(location, 1 / scale^2, 1)",
    "halfcauchy": "dhalfcauchy(scale)",
    "gamma": "dgamma(r, lambda)",
    "halfnorm halfnormal": "dnorm(0, tau) T(0,)",
    "invgamma igamma": "dinvgamma(shape, scale)",
    "invwish iwish": "dinvwish(S[,], k)",
}
_FUNCTIONS_ELSEWHERE = {
    "ln": "log(x)",
    "log10": "log(x) / log(10)",
    "power": "pow(x, y)",
    "sigmoid logistic invlogit inv.logit inv_logit": "ilogit(x)",
    "choose": "exp(logfact(n) - logfact(k) - logfact(n - k))",
    "inv": "inverse(m[,])",
    "nrow ncol len": "length(x[, 1]) or length(x[1, ])",
    "cumsum": "sum(x[1:i]) in a loop",
    "if": "ifelse(test, a, b)",
}
_IN_NIMBLE = {"car.normal": "dcar_normal"}
_CONSTANTS_ELSEWHERE = {
    "pi PI": "for 3.14159..., write pi()",
    "true false True False": "write 1 or TRUE, and 0 or FALSE",
    "NA": "NA can stand only in the data; leave the element undefined",
    "inf": "to leave a bound open, leave its slot empty, as in T(0,)",
}


def _advice(table: dict[str, str], *words: str) -> str:
    return next((text for names, text in table.items() if set(words) & set(names.split())), "")


def function_of(call: Call, context: Context) -> tuple[Function, Call]:
    """With the call's arguments in the function's order."""
    if call.name not in FUNCTIONS:
        raise _unknown(call, "function", _function_hint(call.name, context))
    count, dialect = len(call.arguments), context.dialect
    entries = FUNCTIONS[call.name]
    if call.keywords or dialect.name == "nimble" or not any(e.takes(count) for e in entries):
        entries = FUNCTIONS.complete[call.name]
    fitting = [entry for entry in entries if entry.takes(count)]
    if not fitting:
        raise wrong_arity(call, [entry.signature for entry in entries])
    by_dialect = {entry.dialect: entry for entry in fitting if entry.dialect}
    if fitting[0].dialect:
        fitting = [by_dialect["jags" if dialect.is_jags(call.span) else "bugs"]]
    elif dialect.name in by_dialect:
        fitting = [by_dialect[dialect.name]]
    if not call.keywords:
        return fitting[0], call
    from minibugs.graph.keywords import named_function

    return named_function(call, fitting)


def distribution_of(call: Call, context: Context) -> tuple[Distribution, Call]:
    """With the call's arguments in the distribution's order."""
    if call.name not in context.distributions:
        raise _unknown(call, "distribution", _distribution_hint(call.name, context))
    name = _IN_NIMBLE.get(call.name, call.name) if context.dialect.name == "nimble" else call.name
    entries = context.distributions[name]
    if call.keywords:
        from minibugs.graph.keywords import named_distribution

        return named_distribution(call, entries)
    if entries[0] is SUM and call.arguments:
        return SUM, call
    fitting = [entry for entry in entries if len(entry.written) == len(call.arguments)]
    if not fitting:
        raise wrong_arity(call, [entry.signature for entry in entries])
    if len(fitting) == 1:
        return fitting[0], call
    context.dialect.record(call.span, context.dialect.name)
    return fitting[0 if context.dialect.is_jags(call.span) else 1], call


def _function_hint(name: str, context: Context) -> str:
    if name in context.defined or name in context.origins:
        return f"subscripts go in square brackets, as in {name}[i], and a product needs *"
    if name.startswith("r") and f"d{name[1:]}" in context.distributions:
        return f"a random node is written with ~, as in x ~ d{name[1:]}(...)"
    if name in context.distributions:
        return f"{name} is a distribution: write ~ in place of <-"
    advice = _advice(_FUNCTIONS_ELSEWHERE, name.lower())
    hint = f"write {advice}" if advice else did_you_mean(name, [*context.functions, *FUNCTIONS])
    return _or_define(hint, f"{name} <- function(x) ...")


def _or_define(hint: str, definition: str) -> str:
    how = f"to define it yourself, write {definition} above the model"
    return f"{hint}\n        {how}" if hint else how


def _distribution_hint(name: str, context: Context) -> str:
    definition = f"{name} <- distribution(x, ...) {{ log.density <- ... }}"
    if advice := _advice(_DISTRIBUTIONS_ELSEWHERE, name.lower(), name.lower().removeprefix("d")):
        return _or_define(f"write {advice}", definition)
    if name in FUNCTIONS or name in context.functions:
        return f"{name} is a function: write <- in place of ~"
    known = context.distributions
    return _or_define(did_you_mean(name, known) or did_you_mean(f"d{name}", known), definition)


def _unknown(call: Call, kind: str, hint: str) -> ModelError:
    span = call.span.first(len(call.name.partition("$")[0]))
    if family := unsupported_family(call.name):
        return ModelError(f"{call.name} is not supported", span, f"minibugs lacks {family}")
    return ModelError(f"there is no {kind} {call.name}", span, hint)


def wrong_arity(call: Call, signatures: Sequence[Sequence[str]], advice: str = "") -> ModelError:
    counts = " or ".join(
        dict.fromkeys(
            "1 or more" if "..." in "".join(names) else str(len(names)) for names in signatures
        )
    )
    noun = "argument" if counts == "1" else "arguments"
    forms = " or ".join(dict.fromkeys(f"{call.name}({', '.join(names)})" for names in signatures))
    return ModelError(
        f"{call.name} takes {counts} {noun}, not {len(call.arguments)}",
        call.span,
        f"write {forms}{advice}",
    )


class NotLaidOut(ModelError):
    """An array is needed before it has its cells. Often another fault is the cause."""

    @staticmethod
    def of(variable: Variable) -> NotLaidOut:
        return NotLaidOut(
            f"{variable.name} is not in the data, and the model gives it no elements",
            variable.span,
            "give it in the data, or check that its loops run and do not depend on its own size",
        )


def unknown_name(variable: Variable, context: Context, counters: Iterable[str]) -> ModelError:
    """`counters` are those of the loops around the variable."""
    name = variable.name
    if name in context.defined:
        return NotLaidOut.of(variable)
    if name in context.counters and not variable.subscripts:
        return ModelError(
            f"{name} counts a loop, but this is outside that loop",
            variable.span,
            "move the statement inside the loop, or check the braces",
        )
    supply = (
        f"give {name} in the data"
        if context.origins
        else f"no data were given; pass {name} with --data"
    )
    return ModelError(
        f"{name} is neither in the data nor defined in the model",
        variable.span,
        _advice(_CONSTANTS_ELSEWHERE, name)
        or did_you_mean(name, sorted({*context.defined, *context.origins, *counters}))
        or f"{supply}, or define it with ~ or <-",
    )
