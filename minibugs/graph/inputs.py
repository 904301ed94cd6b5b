"""Gathers a model's data: from the caller, from the files that it names, or from below it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from minibugs.algebra.indexing import Floats
from minibugs.data import Dataset, code_labels, merge, read_data
from minibugs.errors import DataError, ModelError, Source, UsageError, did_you_mean
from minibugs.graph.build import Evidence, build_graph
from minibugs.syntax.tree import Call, FileReference, Program, Relation, Variable, walk

ArrayOrder = Literal["row", "column"]
Columns = list[tuple[str, tuple[int, ...] | None]]
_PASTED_LIST = re.compile(r"\blist\s*\(")


@dataclass
class Inputs:
    evidence: Evidence
    codings: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def as_list(sources: Any) -> list[Any]:
    return (
        [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]
    )


def beside(program: Program, reference: FileReference) -> Path:
    path = Path(program.source.name).parent / reference.path
    if not os.path.exists(path):
        raise DataError(
            f"there is no file {path}",
            reference.span,
            "a file that the model names is looked for beside the model; --data takes its place",
        )
    return path


def gather(
    program: Program,
    sources: Sequence[Any],
    levels: Mapping[str, Sequence[str]],
    array_order: ArrayOrder | None,
) -> Inputs:
    known, references = program.names(), program.data_files
    datasets: list[Dataset] = []
    files = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]

    def read(source: Any, names: Sequence[str]) -> None:
        columns = _columns(program, names, merge(datasets))
        datasets.append(read_data(source, columns=columns, known=known, array_order=array_order))

    def missing(names: Sequence[str]) -> bool:
        return not any(name in dataset.variables for dataset in datasets for name in names)

    for source in sources:
        waiting = [
            reference.names
            for reference in references
            if reference.names and missing(reference.names)
        ]
        same_name = [
            r.names
            for r in references
            if isinstance(source, str | Path) and Path(r.path).name == Path(source).name
        ]
        read(source, next(iter(same_name + waiting), ()) or _sole_observable(program))
    for reference in references:
        if missing(reference.names) if reference.names else not sources:
            files.append(beside(program, reference))
            read(files[-1], reference.names)
    notes = []
    if not datasets and (pasted := _pasted_data(program)):
        read(pasted, ())
        notes.append("the data are taken from the list(...) below the model")
    dataset = merge(datasets)
    values, codings = _coded(program, dataset, levels)
    origins = {name: variable.origin for name, variable in dataset.variables.items()}
    evidence = Evidence(values, origins, dataset.dialect)
    return Inputs(evidence, codings, [*notes, *dataset.notes, *_unused(program, dataset)], files)


def _columns(program: Program, names: Sequence[str], earlier: Dataset) -> Columns:
    """The names that a file without names feeds, with their shapes where those are declared."""
    declared = {d.name: d for d in program.declarations}
    columns: Columns = []
    for name in names:
        shape = None
        if name in declared:
            probe = Relation(
                Variable("shape", None, declared[name].span),
                Call("dim", (declared[name]._replace(subscripts=None),), declared[name].span),
                False,
                declared[name].span,
            )
            small = Program(program.source, [probe], [], program.constants, program.declarations)
            values = {
                key: variable.values for key, variable in earlier.variables.items() if key != name
            }
            try:
                shape = (
                    build_graph(small, Evidence(values, dict.fromkeys(values, "the data")))
                    .names.cells[name]
                    .shape
                )
            except ModelError:
                shape = None  # its size may come from a later file
        columns.append((name, shape))
    return columns


def _sole_observable(program: Program) -> tuple[str, ...]:
    """The one random array that nothing reads, which a bare column of values can only mean."""
    read = {name for relation in program.relations for name in relation.names_read()}
    measured = {
        part.arguments[0].span.text
        for relation in program.relations
        for part in relation.expressions()
        if isinstance(part, Call) and part.name == "length" and part.arguments
    }
    random = {relation.target.name for relation in program.relations if relation.stochastic}
    leaves = random - (read - measured)
    return tuple(leaves) if len(leaves) == 1 else ()


def _pasted_data(program: Program) -> Source | None:
    """The first list(...) after the model, unless the words before it call it initial values."""
    text, start = program.source.text, program.appendix
    for match in _PASTED_LIST.finditer(text, start):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        depth, end = 0, len(text)
        for bracket in re.finditer(r"#[^\n]*|[()]", text[match.start() :]):
            depth += (bracket[0] == "(") - (bracket[0] == ")")
            if depth == 0:
                end = match.start() + bracket.end()
                break
        if "#" not in line and match.start() >= start:
            if "init" not in text[start : match.start()].lower():
                blank = re.sub(r"[^\n]", " ", text[: match.start()])
                return Source(program.source.name, blank + text[match.start() : end])
            start = end
    return None


def _role(program: Program, name: str) -> Literal["bernoulli", "category", "number"]:
    relations = [*program.relations, *program.data_relations]
    laws = {
        r.value.name
        for r in relations
        if r.stochastic and r.target.name == name and isinstance(r.value, Call)
    }
    if "dbern" in laws:
        return "bernoulli"
    subscripts = (
        slot
        for relation in relations
        for part in (*relation.expressions(), *walk(relation.target))
        if isinstance(part, Variable)
        for slot in part.subscripts or ()
    )
    is_subscript = any(isinstance(slot, Variable) and slot.name == name for slot in subscripts)
    return (
        "category"
        if is_subscript or laws & {"dcat", "dordered.logit", "dordered.probit"}
        else "number"
    )


def _coded(
    program: Program, dataset: Dataset, levels: Mapping[str, Sequence[str]]
) -> tuple[dict[str, Floats], dict[str, dict[str, int]]]:
    for name in levels.keys() - dataset.variables.keys():
        hint = did_you_mean(name, dataset.variables)
        raise UsageError(f"--levels names {name}, which is not in the data", hint=hint)
    values, codings = {}, {}
    for name in sorted(program.names() & dataset.variables.keys()):
        variable = dataset.variables[name]
        values[name] = variable.values
        if variable.labels is not None or name in levels:
            role = _role(program, name)
            values[name], codings[name] = code_labels(
                name, variable, role=role, levels=levels.get(name)
            )
    return values, {name: coding for name, coding in codings.items() if coding}


def _unused(program: Program, dataset: Dataset) -> list[str]:
    """Data under a misspelt name would leave its node unobserved, and the posterior the prior."""
    known = program.names()
    unused = [name for name in dataset.variables if name not in known and not name.startswith(".")]
    read = {name for relation in program.relations for name in relation.names_read()}
    leaves = {
        r.target.name: r for r in program.relations if r.stochastic and r.target.name not in read
    }
    for name, relation in leaves.items():
        twin = next((other for other in unused if other.lower() == name.lower()), None)
        if twin and name not in dataset.variables:
            raise DataError(
                f"the data give {twin}, but the model observes {name}",
                relation.target.span,
                "letter case matters in names; change one of the two",
            )
    if unused and len(unused) == len(dataset.variables):
        hint = did_you_mean(unused[0], known) or "the names in the data must be those in the model"
        raise DataError(
            f"the model uses nothing of the data, which give {', '.join(unused[:6])}", hint=hint
        )
    more = f" and {len(unused) - 6} more" * (len(unused) > 6)
    return [f"the model does not use {', '.join(unused[:6])}{more} from the data"] if unused else []
