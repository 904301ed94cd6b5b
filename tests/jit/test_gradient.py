"""Gradients through stored nodes, with and without a tape, and the order of rows in vectors."""

import numpy as np
import pytest
from evaluators import Bench, graph_of

from minibugs.algebra.expr import ref
from minibugs.codegen import gradient, tape
from minibugs.codegen.kernels import Kernel, Write
from minibugs.codegen.tiling import tiling_of

ROWS = 37
COSTLY = "log(exp({0}) + exp(b * x[i]) + 1) / (1 + exp(-{0} * b))"
NODES = f"for (i in 1:{ROWS}) {{ m[i] <- {COSTLY.format('u[i]')} }}"
MODELS = {
    "read often": f"""{NODES}
        for (i in 1:{ROWS}) {{ for (j in 1:{ROWS}) {{ y[i, j] <- sin(m[i] + x[j] * m[j]) }} }}""",
    "read in part": f"""{NODES}
        for (i in 1:11) {{ for (j in 1:18) {{ y[i, j] <- sin(m[3 * i] + x[j] * m[2 * j]) }} }}""",
    "recursive": f"""y[1] <- u[1]
        for (i in 2:{ROWS}) {{ y[i] <- u[i] + {COSTLY.format("y[i - 1]")} / 2 }}""",
}


@pytest.mark.parametrize("is_taped", [True, False], ids=["tape", "no tape"])
@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_differences(name, is_taped, monkeypatch):
    recorded = []

    def taped(store, kernel, forms):
        forward, writes = tape.taped(store, kernel, forms)
        recorded.append(len(forward.writes) > len(kernel.writes))
        return forward, writes

    monkeypatch.setattr(gradient, "taped", taped)
    if not is_taped:
        monkeypatch.setattr(tape, "_LEAST_SAVING", np.inf)
    priors = f"b ~ dnorm(0, 1)  for (i in 1:{ROWS}) {{ u[i] ~ dnorm(0, 1) }}\n"
    graph = graph_of(priors + MODELS[name], {"x": np.linspace(-1, 1, ROWS)})
    cells = graph.names.cells
    unknowns, y = np.append(cells["u"], cells["b"]), cells["y"].ravel()

    def at(point):
        bench = Bench(graph.store)
        bench.set(unknowns, point)
        return bench

    point = np.cos(np.arange(ROWS + 1.0))
    slopes = at(point).gradient(graph.store.read(y), len(y), unknowns)
    rises = [
        at(point + step).by_numpy(y)[0].sum() - at(point - step).by_numpy(y)[0].sum()
        for step in 1e-6 * np.eye(ROWS + 1)
    ]
    np.testing.assert_allclose(slopes, np.array(rises) / 2e-6, rtol=1e-6, atol=1e-7)
    assert any(recorded) == is_taped


@pytest.mark.parametrize("shape", [(5, 64), (64, 5)])
def test_the_long_side_of_a_table_fills_the_lanes(shape):
    rows, columns = np.indices(shape).reshape(2, -1)
    product = ref(100 + rows) * ref(200 + columns)
    kernel = Kernel(rows.size, [Write(ref(10), product, add=True)])
    tiling = tiling_of(kernel, 1, 8)
    assert sorted(tiling.rows[tiling.mask]) == list(range(rows.size))
    assert tiling.lanes >= 8
    assert tiling.mask.all()
