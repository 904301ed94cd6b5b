"""Grammar-aware changes to valid models, and the one thing asked of them: no crash."""

import re
import warnings
from pathlib import Path

import minibugs
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.functions import FUNCTIONS
from minibugs.syntax import parse
from minibugs.syntax.tree import Call, Variable, walk
from minibugs.text import source_from_text

_PRACTICE = sorted((Path(__file__).parent / "language" / "practice").glob("*.bug"))
_SMALL = """var w[3];
data { n <- length(x) }
model {
  a ~ dnorm(0, 1); s ~ dgamma(2, 2); k ~ dcat(p[]); p[1:3] ~ ddirch(x[])
  P[1:3, 1:3] ~ dwish(R[, ], 4)
  v[1:3] ~ dmnorm(x[], P[, ])
  for (i in 1:n) { w[i] <- sum(v[1:i]) + x[k]; y[i] ~ dnorm(w[i] + a, s) }
  u <- exp(a) * inprod(x, w)
}
list(x = c(1, 2, 3), y = c(2, NA, 0),
     R = structure(.Data = c(2, 0, 0, 0, 1, 0, 0, 0, 1), .Dim = c(3, 3)))
"""
_OPEN = """model {
  a ~ dnorm(0, 1); s ~ dgamma(2, 2); q ~ dbeta(1, 1); k ~ dcat(x[]); p[1:3] ~ ddirch(x[])
  for (i in 1:3) {
    b[i] <- a * x[i] + s * q - k + sum(p[]) + sum(x[1:i]) + sum(R[k, ]) + R[i, i] + logdet(R[, ])
    c[i] ~ dnorm(b[i], s)
    d[i, 1:3] <- p[] * x[] + R[, i] + q
    e[i] <- sum(p[1:i] * x[1:i] + a)
  }
}
list(x = c(1, 2, 3), c = c(1, NA, 2),
     R = structure(.Data = c(2, 0, 0, 0, 1, 0, 0, 0, 1), .Dim = c(3, 3)))
"""
SEEDS = [*(path.read_text() for path in _PRACTICE), *[_SMALL, _OPEN] * len(_PRACTICE)]
_SPECIAL = """length dim cut density cumulative deviance replicate.post replicate.prior post.p.value
    prior.p.value"""
_ARITIES = {
    **{
        name: len(entries[-1].arguments) for name, entries in FUNCTIONS.items() if name[0].isalpha()
    },
    **{name: 1 + (name in ("density", "cumulative", "deviance")) for name in _SPECIAL.split()},
}
_LAWS = {name: len(entries[-1].parameters) for name, entries in BY_NAME.items()}
_FAMILIES = {
    prefix + name[1:]: arity + 1
    for name, arity in _LAWS.items()
    for prefix in ("d", "p", "q", "logdensity.")
}
_ATOMS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e308",
    "1e-320",
    "1e999",
    "(0/0)",
    "(1:0)",
    "(1:3)",
    "c(1, 2)",
]
_OPERATORS = ["+", "-", "*", "/", "^", ":", "%*%", "<", "==", "&&", "%%"]


def mutated(text, pick):
    """One change, if that can still be parsed. `pick` chooses an item of a list."""
    relations = parse(source_from_text("model", text)).relations
    if not relations:
        return text
    relation = pick(relations)
    parts = [
        part
        for part in relation.expressions()
        if part is not relation.value or not relation.stochastic
    ]
    texts = [
        part.span.text
        for each in relations
        for part in (each.target, *walk(each.value))
        if isinstance(part, Variable)
    ]
    near = [part.span.text for part in parts if not isinstance(part, Call)] or texts
    names = sorted({re.sub(r"\[.*", "", each) for each in texts})

    def atom():
        return pick(pick([_ATOMS, near, near, names, texts]))

    def call(table):
        name = pick(sorted(table))
        return f"{name}({', '.join(atom() for _ in range(table[name]))})"

    def subscripted():
        slots = (pick(["", atom(), f"{atom()}:{atom()}"]) for _ in range(pick([1, 1, 2, 3])))
        return f"{pick(names)}[{', '.join(slots)}]"

    part, whole = pick(parts or [relation.target]).span, relation.span
    changes = [
        (part, atom),
        (part, subscripted),
        (part, lambda: call(pick([_ARITIES, _FAMILIES]))),
        (part, lambda: f"({part.text} {pick(_OPERATORS)} {atom()})"),
        (relation.target.span, subscripted),
        (whole, lambda: ""),
        (whole, lambda: f"{relation.target.span.text} ~ {call(_LAWS)}"),
        (whole, lambda: f"{whole.text} {pick('TCI')}({pick(['', atom()])}, {pick(['', atom()])})"),
        (whole, lambda: f"{whole.text}\nnew <- {call(pick([_ARITIES, _FAMILIES]))}\n"),
        (whole, lambda: f"{whole.text}\nnew{pick(['', '[1:3]'])} ~ {call(_LAWS)}\n"),
        (whole, lambda: f"for (h in {atom()}:{atom()}) {{ {whole.text} }}"),
    ]
    span, make = pick(changes)
    changed = text[: span.start] + make() + text[span.end :]
    return text if isinstance(outcome(parse, source_from_text("model", changed)), str) else changed


def outcome(action, *arguments):
    """The result, or the text of one of our own errors. Anything else is raised, warnings too."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return action(*arguments)
        except minibugs.MinibugsError as error:
            return str(error)


def built(text):
    """The graph, with every density that a run would ask of it."""
    graph = minibugs.Model(text).problem().graph.copy()
    for plate in graph.plates:
        plate.log_density()
        if not plate.observed and plate.law.can_draw:
            plate.law.draw()
    return graph
