"""Every public function uses or refuses each argument. The functions are found, not listed."""

import inspect
import sys
import typing
from contextlib import suppress

import numpy as np
import pandas
import pytest

import minibugs
from minibugs import Model, UsageError
from minibugs.api.options import RunOptions
from minibugs.api.problem import Reading

MODEL = "model { p ~ dbeta(1, 1)  y ~ dbin(p, 5) }"
NETWORK = """network n {} variable A { type discrete [2] {no, yes}; }
    probability (A) { table 0.5, 0.5; }"""
REQUIRED = {
    "model": MODEL,
    "models": MODEL,
    "data": {"y": 2},
    "datasets": [{"y": 2}],
    "network": NETWORK,
    "source": NETWORK,
    "cases": 2,
    "script": "pwd\n",
    "path": "fit.npz",
}
"""A valid value for each name of an argument that has no default, and for the data."""
QUICK = {"calibrate": {"count": 50, "draws": 20, "burnin": 0}}


class Tripwire:
    """Raises when anything is done with it, other than asking whether it is set."""

    is_touched = False

    def _trip(self, *_):
        self.is_touched = True
        raise UsageError("the argument is looked at")

    __getattr__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __repr__ = _trip
    __hash__ = __iter__ = __index__ = __float__ = __fspath__ = __getitem__ = __floordiv__ = _trip

    def __bool__(self):
        self.is_touched = True
        return True


def public_functions():
    for name in minibugs.__all__:
        found = getattr(minibugs, name)
        if inspect.isfunction(found) or found in (Model, minibugs.Network):
            yield name, found
    yield "Model.run", Model(MODEL).run
    yield "Model.start", Model(MODEL).start


def keywords_of(function):
    """With those that a ** stands for: the keys of its TypedDict, or else all that run takes."""
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            hint = eval(parameter.annotation, vars(sys.modules[function.__module__]))
            for keys in typing.get_args(hint) or (RunOptions, Reading):
                yield from keys.__annotations__
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield name


def call(function, values=REQUIRED, **keywords):
    parameters, arguments = inspect.signature(function).parameters, []
    values = values | ({"data": {"A": ["no", "yes"]}} if "network" in parameters else {})
    keywords = QUICK.get(function.__name__, {}) | keywords
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments.append(values[name])
        elif parameter.kind is not parameter.VAR_KEYWORD and (
            parameter.default is parameter.empty or name == "data"
        ):
            keywords.setdefault(name, values[name])
    return function(*arguments, **keywords)


def takes_a_model(function):
    return function is not Model and {"model", "models"} & {*inspect.signature(function).parameters}


FUNCTIONS = dict(public_functions())
AS_OBJECT = REQUIRED | {"model": Model(MODEL), "models": Model(MODEL)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_argument_is_looked_at_and_no_other_is_taken(name, examples):
    function = FUNCTIONS[name]
    minibugs.run(MODEL, REQUIRED["data"], save_fit=REQUIRED["path"])
    for values in (REQUIRED, AS_OBJECT) if takes_a_model(function) else (REQUIRED,):
        with pytest.raises((UsageError, TypeError), match="misspelt"):
            call(function, values, misspelt=1)
        for keyword in dict.fromkeys(keywords_of(function)):
            if (name, keyword) == ("Model", "data"):  # kept until a method needs them
                continue
            wire, is_refused = Tripwire(), True
            with suppress(minibugs.MinibugsError, TypeError):
                call(function, values, **{keyword: wire})
                is_refused = False
            assert is_refused or wire.is_touched, f"{name} drops {keyword}"


LOOP = "model { p ~ dbeta(1, 1)  for (i in 1:N+1) { y[i] ~ dbern(p) } }"
MATRIX = "model { p ~ dbeta(1, 1)  y ~ dbin(p, M[1, 2]) }"
UNREADABLE_WITHOUT = {
    "levels": (MODEL.replace("dbin(p, 5)", "dbern(p)"), 'y <- "up"', {"y": ["down", "up"]}),
    "dialect": (LOOP, '{"N": 2, "y": [1, 1, 0]}', "bugs"),
    "array_order": (MATRIX, "list(y = 2, M = structure(c(1, 5, 7, 9), .Dim = c(2, 2)))", "row"),
}


@pytest.mark.parametrize("option", Reading.__annotations__)
@pytest.mark.parametrize("name", [name for name, f in FUNCTIONS.items() if takes_a_model(f)])
def test_the_options_for_reading_apply_to_a_model_object(name, option, examples):
    text, data, value = UNREADABLE_WITHOUT[option]
    (examples / "data").write_text(data)
    model, keywords = Model(text), {option: value}
    values = {"model": model, "models": model, "data": "data", "datasets": ["data"]}
    assert not getattr(call(FUNCTIONS[name], values, **keywords), "failures", None)


def test_an_option_overrides_that_of_the_model_object():
    text = "model { p ~ dbeta(5, 4)  for (i in 1:4) { y[i] ~ dbern(p) } }"
    model = Model(text, {"y": ["up", "up", "down", "up"]}, levels={"y": ["down", "up"]})
    assert minibugs.run(model, levels={"y": ["up", "down"]}).summary["p"].posterior == "Beta(6, 7)"
    assert model.run().summary["p"].posterior == "Beta(8, 5)"


def test_a_plan_is_refused_where_it_would_be_dropped():
    with pytest.raises(UsageError, match="no plan"):
        minibugs.run(MODEL, method="slice", plan="gradient")


@pytest.mark.parametrize(
    ("function", "keywords", "words"),
    [
        (minibugs.compare, {"thin": 0}, "the thinning must be"),
        (minibugs.run, {"monitor": 3}, "monitor must be a text"),
        (minibugs.run, {"prob": [0.5]}, "prob must be a text"),
        (minibugs.run, {"levels": {"y": {"a", "b"}}}, "a list of labels"),
        (minibugs.compare_models, {"prior": True}, "without observations"),
        (minibugs.compare_models, {"data": {"y": None}}, "without observations"),
        (minibugs.mle, {"parameter": "y"}, "no continuous unknown"),
        (minibugs.fit_many, {"datasets": pandas.DataFrame({"y": [1]})}, "a list of data sets"),
    ],
)
def test_arguments_that_cannot_be_used_are_refused(function, keywords, words):
    with pytest.raises(UsageError, match=words):
        call(function, **keywords)


@pytest.mark.parametrize("function", [minibugs.compare_models, minibugs.evidence])
def test_other_data_are_refused_for_fits_which_keep_their_own(function):
    fit = minibugs.run(MODEL, {"y": 2})
    with pytest.raises(UsageError, match="keeps its own data"):
        function(fit, fit, data={"y": 3})


def test_no_model_is_lost_to_another_of_its_name():
    found = minibugs.evidence({"a": MODEL, "a 3": MODEL}, {"a": MODEL}, data={"y": 2})
    assert len(found.models) == 3


@pytest.mark.parametrize("kind", [np.array, pandas.Series, tuple])
def test_levels_may_be_any_sequence(kind):
    text = "model { p ~ dbeta(1, 1)  y ~ dbern(p) }"
    result = minibugs.run(text, {"y": "up"}, levels={"y": kind(["up", "down"])})
    assert result.summary["p"].posterior == "Beta(1, 2)"


def test_quantiles_that_print_alike_are_one_column():
    assert str(minibugs.run(MODEL, {"y": 2}).table([0.1, 0.100000001])).count("10%") == 1
