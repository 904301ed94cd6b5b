"""Imports run one way, down the pipeline."""

import ast
from pathlib import Path

import pytest

from minibugs.algebra.flow import strong_components

PACKAGE = Path(__file__).parents[1] / "minibugs"
LAYERS = [
    "errors", "limits", "batching", "text", "bundled_files", "extras", "disk_cache", "special", "blas",
    "syntax", "data", "algebra", "catalog",
    "graph", "structure", "exact", "jit", "codegen", "density", "diagnostics", "mcmc", "estimate",
    "results", "assessment", "networks", "scripts", "api", "r", "cli",
]  # fmt: skip


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for parts in (f"{node.module}.{name.name}".split(".") for name in node.names):
                if parts[0] == "minibugs" and parts[1] != "__version__":
                    yield parts[1]


def test_every_part_has_a_place():
    assert {path.stem for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for path in (*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")):
        assert set(imported_layers(path)) <= allowed, path


def test_the_staging_layer_knows_no_statistics():
    for path in PACKAGE.glob("jit/*.py"):
        assert set(imported_layers(path)) <= {"jit", "disk_cache"}, path


def imported_modules(path):
    """Late imports count, and those that only serve annotations too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("minibugs."):
            yield from (node.module, *(f"{node.module}.{name.name}" for name in node.names))


def test_no_modules_import_each_other():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("[a-z]*.py")
    }
    imports = {name: paths.keys() & set(imported_modules(path)) for name, path in paths.items()}
    assert [group for group in strong_components(imports) if len(group) > 1] == []
