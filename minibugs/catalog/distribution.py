"""What an entry of the distribution catalog holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from minibugs.algebra.expr import Expr, Operand, apply, as_expr
from minibugs.algebra.ops import is_whole
from minibugs.algebra.routines import CHOOSE, LOG_DETERMINANT
from minibugs.algebra.sparse_determinant import sparse_log_determinant
from minibugs.algebra.views import View, as_view

INF = math.inf
ROUNDING = 1e-12
"""A weight such as 1 - p - q may fall this far below zero."""

uniform = partial(apply, "uniform")
normal = partial(apply, "normal")


def choose(chances: View) -> Expr:
    """A position from 0, drawn in proportion to the weights."""
    return chances.apply(CHOOSE, (), as_view(chances.store, uniform(), chances.rows)).item(0)


class Space(Enum):
    """The kind of value that a distribution gives."""

    REAL = auto()
    WHOLE = auto()
    VECTOR = auto()
    ZERO_SUM = auto()
    SIMPLEX = auto()
    COUNTS = auto()
    MATRIX = auto()

    @property
    def rank(self) -> int:
        return 0 if self in (Space.REAL, Space.WHOLE) else 2 if self is Space.MATRIX else 1

    @property
    def discrete(self) -> bool:
        return self in (Space.WHOLE, Space.COUNTS)


class Rule(NamedTuple):
    """A condition, with the words that complete "... must be"."""

    wording: str
    holds: Callable[..., Expr]


class Parameter(NamedTuple):
    """One argument of a distribution, with its condition and its number of subscripts."""

    name: str
    rule: Rule
    rank: int = 0

    @property
    def is_location(self) -> bool:
        """Whether it may be any real number, unlike a scale, a shape or a probability."""
        return self.rule.holds is _anything


def _least(vector: View) -> Expr:
    low = vector.store.facts(vector.cell_sets).low
    return as_expr(low) if low >= 0 and not vector.is_fixed else vector.reduce("min")


def _anything(_: Any) -> Expr:
    return as_expr(1)


NOT_NEGATIVE = Rule("0 or more", lambda x: x >= 0)
COUNT = Rule("a whole number, 0 or more", lambda n: (n >= 0) & is_whole(n))
ABOVE_ZERO = Rule("above 0", lambda x, *_: x > 0)

real = partial(Parameter, rule=Rule("a finite number", _anything))
positive = partial(Parameter, rule=ABOVE_ZERO)
non_negative = partial(Parameter, rule=NOT_NEGATIVE)
probability = partial(Parameter, rule=Rule("between 0 and 1", lambda p: (p >= 0) & (p <= 1)))
count = partial(Parameter, rule=COUNT)
vector = partial(Parameter, rule=Rule("finite numbers", _anything), rank=1)
positives = partial(Parameter, rule=Rule("above 0", lambda v: v.reduce("min") > 0), rank=1)
weights = partial(
    Parameter,
    rule=Rule(
        "0 or more, and not all 0",
        lambda v: (_least(v) >= -ROUNDING) & (v.reduce("add") > 0),
    ),
    rank=1,
)
LIKE_VALUE = vector("")
"""A parameter that is not written: zeros in the shape of the value. It tells a distribution its
size where nothing else does, and gives it a store in which to keep working values."""


def log_determinant(matrix: View) -> Expr:
    sparse = sparse_log_determinant(matrix)
    return matrix.apply(LOG_DETERMINANT, ()).item(0) if sparse is None else sparse


# A density that holds the log determinant is NaN, and so counts as zero, for any other matrix.
definite = partial(
    Parameter,
    rule=Rule(
        "symmetric and positive definite",
        lambda m: log_determinant(m) > -INF if m.is_fixed else as_expr(1),
    ),
    rank=2,
)


class LogConcave(NamedTuple):
    """What a log density is jointly concave in, for any values of its other parameters."""

    position: int | None = None
    """A parameter, when that is one of the `links` of a linear predictor."""
    links: tuple[str, ...] = ("identity",)
    in_value: bool = False


LOCATION = LogConcave(0, in_value=True)
VALUE_ALONE = LogConcave(in_value=True)
RATE_LINKS = ("identity", "exp")
PROBABILITY = LogConcave(0, ("identity", "ilogit", "phi", "exp", "icloglog"))


class Trick(NamedTuple):
    """The dummy observation through which a model adds any term to its log likelihood."""

    word: str
    """What such an array's name starts with."""
    dummy: int


@dataclass(frozen=True, eq=False)
class Distribution:
    """All that minibugs knows about a distribution. Each callable builds an expression."""

    names: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    about: str
    log_density: Callable[..., Expr]
    """(x, *parameters), for valid parameters and an x inside the support."""
    space: Space = Space.REAL
    support: Callable[..., tuple[Operand, Operand]] = lambda *_: (-INF, INF)
    draw: Callable[..., Any] | None = None
    """(*parameters). Without it, draws invert the cdf."""
    tails: Callable[..., tuple[Expr, Expr]] | None = None
    """(x, *parameters) to log P(X <= x) and log P(X > x). A finite support needs none."""
    quantile: Callable[..., Expr] | None = None
    """(log P(X <= x), log P(X > x), *parameters) to x. A discrete distribution needs none."""
    cut_above: Callable[..., Expr] | None = None
    """(x, low, high, log mass, *parameters) to the log density under T(low, high), if the
    difference of the plain density and the log mass can lose its digits."""
    joint_rule: Rule | None = None
    """A condition on all the parameters together."""
    value_rule: Rule | None = None
    """A condition on (x, *parameters) beyond the support of each element."""
    normalised: bool = True
    """If not, the density is divided by its sum over the support."""
    proper: bool = True
    function: Callable[..., Expr] | None = None
    """For an observable function, the value that the parameters force."""
    shape: Callable[..., tuple[int, ...]] | None = None
    """The value's shape, after checking that the shapes of array parameters agree."""
    ragged: bool = False
    """Whether zeros may pad its vectors to a common length."""
    light_tailed: bool = False
    """Whether, as a fixed prior, it gives any posterior a mean."""
    log_concave: LogConcave = LogConcave()  # noqa: RUF009
    """A model that is made of such parts has one mode, and needs no search for others."""
    near_normal: Callable[..., tuple[Any, Any]] | None = None
    """(*parameters) to the rough mean and precision of the value or, if it has bounds, of its log
    or logit. For a vector the second is a `Spread`. Random effects are non-centred by them."""
    equivalent: Callable[..., tuple[Any, ...]] | None = None
    """(*parameters) to another distribution and its parameters, which the graph holds instead."""
    is_sequential: bool = False
    """Whether the graph holds an unknown array in parts, each given those before it."""
    predicts_field: bool = False
    """Whether its law follows from that of its last argument, and so is left to the graph."""
    is_users_own: bool = False
    is_categorical: bool = False
    """Whether its values number some states from 1, so that the data may give them as labels."""
    is_centred_on_first: bool = False
    """Whether its first parameter is the mean or median, so that plots may share their scale."""
    is_symmetric: bool = False
    """Whether it is symmetric about its first parameter, which only shifts it."""
    is_location_scale: bool = False
    """Whether its two parameters only shift and scale a log-concave density, of x or of log x."""
    takes_fractions: bool = False
    """Whether 1 is a natural bound for what its arguments are made of: probabilities, shares or
    correlations."""
    may_be_fractional: bool = False
    """Whether WinBUGS lets its observations, and the trials behind those, be fractions."""
    trick: Trick | None = None
    advice: Mapping[str, str] = field(default_factory=dict)
    """By a parameter's name, the hint for an argument that breaks its rule."""
    value_advice: str = "correct the data, or choose a distribution that allows it"
    """The hint for a value outside the support."""

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def written(self) -> list[Parameter]:
        """The parameters that a model gives."""
        return [parameter for parameter in self.parameters if parameter is not LIKE_VALUE]

    @property
    def signature(self) -> list[str]:
        """The parameters' names, with empty subscripts on those of arrays."""
        return [p.name + ("", "[]", "[,]")[p.rank] for p in self.written]


half_line = partial(Distribution, support=lambda *_: (0, INF))


def defined_in(namespace: dict[str, Any]) -> list[Distribution]:
    """The entries among a module's names, so that none can be left out of the catalog."""
    return [value for value in namespace.values() if isinstance(value, Distribution)]


class Mismatch(Exception):
    """Arguments do not fit together. The caller adds where in the model they stand."""


def require_shape(name: str, value: View, shape: tuple[int, ...]) -> None:
    if squeezed(value.shape) != squeezed(shape):
        raise Mismatch(f"{name} must be {describe_shape(shape)}, not {describe_shape(value.shape)}")


def require_vector(name: str, value: View) -> tuple[int]:
    if len(squeezed(value.shape)) > 1:
        raise Mismatch(f"{name} must be a vector, not {describe_shape(value.shape)}")
    return (value.size,)


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Extents of 1 never matter in BUGS."""
    return tuple(extent for extent in shape if extent != 1)


def describe_shape(shape: tuple[int, ...]) -> str:
    if math.prod(shape) == 1:
        return "a single number"
    if len(shape) == 1:
        return f"a vector of length {shape[0]}"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"
