"""Branches, loops and functions of the program being written."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from minibugs.jit.module import Body, Module, current
from minibugs.jit.values import INT, POINTER, REAL, Array, Number, Value, Var, local_array, value

Argument = Value | Array


def _jump(body: Body, target: str, then_label: str) -> None:
    body.lines += [f"br label %{target}", f"{then_label}:"]


@contextmanager
def when(test: Value) -> Iterator[None]:
    body = current.get()
    inside, after = body.fresh("L"), body.fresh("L")
    body.lines += [f"br {test}, label %{inside}, label %{after}", f"{inside}:"]
    with body.branch():
        yield
    _jump(body, after, after)


@contextmanager
def repeat() -> Iterator[None]:
    """A loop that ends at `leave` or `give`."""
    body = current.get()
    top, after = body.fresh("L"), body.fresh("L")
    _jump(body, top, top)
    body.loop_exits.append(after)
    with body.branch():
        yield
    body.loop_exits.pop()
    _jump(body, top, after)


def leave(test: Value) -> None:
    """Leaves the innermost loop if the test holds."""
    body = current.get()
    onward = body.fresh("L")
    body.lines += [f"br {test}, label %{body.loop_exits[-1]}, label %{onward}", f"{onward}:"]


@contextmanager
def loop(first: Number, stop: Number | None = None, step: int = 1) -> Iterator[Value]:
    """Like `for i in range(...)`."""
    first, stop = (0, first) if stop is None else (first, stop)
    counter = Var(value(first, INT))
    with repeat():
        i = counter.now
        leave(i >= stop if step > 0 else i <= stop)
        yield i
        counter.now = i + step


def give(result: Number = 0.0) -> None:
    """Returns from the function. Every function returns a real."""
    body = current.get()
    body.lines += [f"ret {value(result, REAL)}", f"{body.fresh('L')}:"]


def lanes() -> int:
    return current.get().module.lanes


def _plain(argument: Argument | float) -> Value:
    return argument.pointer if isinstance(argument, Array) else value(argument)


def define(
    module: Module,
    name: str,
    like: Sequence[Argument | float],
    write: Callable[..., Number | None],
    attributes: str = "",
    public: bool = False,
) -> Value:
    """Writes a function whose parameters are of the same kinds as `like`."""
    plain = [Value(f"%a{k}", _plain(each).kind) for k, each in enumerate(like)]
    parameters = [
        Array(p, each.kind, each.constant) if isinstance(each, Array) else p
        for p, each in zip(plain, like, strict=True)
    ]
    body = Body(module)
    token = current.set(body)
    try:
        result = write(*parameters)
    finally:
        current.reset(token)
    declared = ", ".join(
        f"ptr noalias readonly {p.name}" if isinstance(each, Array) and each.constant else str(p)
        for p, each in zip(plain, like, strict=True)
    )
    linkage = "" if public else "internal "
    header = f"define {linkage}double @{name}({declared}) nounwind {attributes}"
    ending = f"ret {value(0.0 if result is None else result, REAL)}"
    module.pieces[name] = "\n".join([header + " {", *body.allocations, *body.lines, ending, "}"])
    return Value(f"@{name}", POINTER)


def call(target: Value, *arguments: Argument | float) -> Value:
    listed = ", ".join(str(_plain(argument)) for argument in arguments)
    return Value(current.get().effect(f"call double {target.name}({listed})"), REAL)


def function(write: Callable[..., Number | None]) -> Callable[..., Value]:
    """Makes a Python function write one function for the module, and a call wherever it is used."""

    @wraps(write)
    def staged(*arguments: Any) -> Value:
        module = current.get().module
        key: Hashable = (
            write,
            *(each.kind if isinstance(each, Array) else None for each in arguments),
        )
        if key not in module.symbols:
            module.symbols[key] = f"{write.__name__}.{len(module.symbols)}"
            define(module, module.symbols[key], arguments, write, "noinline")
        return call(Value(f"@{module.symbols[key]}", POINTER), *arguments)

    return staged


def per_lane(scalar: Callable[..., Value], width: int, active: Number, *args: Value) -> Value:
    """Applies a function of scalars to the first `active` of `width` lanes."""
    if width == 1:
        return scalar(*args)
    inputs = [local_array(REAL, width) for _ in args]
    results = local_array(REAL, width)
    for array, vector in zip([results, *inputs], [value(0.0), *args], strict=True):
        array[0] = vector.spread(width)
    with loop(active) as lane:
        results[lane] = scalar(*(array[lane] for array in inputs))
    return results.load(0, width)
