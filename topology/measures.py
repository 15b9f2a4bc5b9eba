"""The diameter D and second singular value σ₂ of a connected graph with doubly stochastic weights.

Lanczos iteration on PᵀP finds σ₂ where gossip mixes fast. Where it mixes slowly, as on a long path,
the graph has narrow cuts. Its matrix then factorises cheaply, and inverse iteration is quick.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import block_array, csr_array, diags_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fedftrl.base.arrays import Floats
from fedftrl.base.draws import generator
from fedftrl.base.limits import MAX_AGENTS_MEASURED_EXACTLY
from fedftrl.topology.distances import diameter_range
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network

_STEPS = 1000
_RESIDUAL = 1e-7  # relative; the eigenvalue's error is about its square
_STEPS_OF_AN_ESTIMATE = 300
_MOST_FILL = 100_000_000


def measured(graph: Graph, on_links: Floats) -> Network:
    least, most = diameter_range(graph)
    if graph.size <= MAX_AGENTS_MEASURED_EXACTLY:
        return Network(graph, on_links, most, sigma2_of(graph, on_links))
    mixing = _mixing_matrix(graph, on_links)
    # Where neither way gives the exact σ₂ of so large a matrix, iterating leaves a lower bound.
    gap, exact = _gap_by_iterating(mixing, _STEPS_OF_AN_ESTIMATE)
    if not exact and _fill(mixing) <= _MOST_FILL:
        gap, exact = _gap_by_factorising(mixing), True
    return Network(
        graph, on_links, most, 1 - gap, diameter_is_bound=least < most, sigma2_is_estimate=not exact
    )


def sigma2_of(graph: Graph, on_links: Floats) -> float:
    """σ₂, which must be below 1. It is not rounded: learning amplifies any error in it."""
    mixing = _mixing_matrix(graph, on_links)
    gap, converged = _gap_by_iterating(mixing, _STEPS)
    return float(1 - (gap if converged else _gap_by_factorising(mixing)))


def _mixing_matrix(graph: Graph, on_links: Floats) -> csr_array:
    """Each agent keeps for itself whatever weight it does not give to a link."""
    lists = graph.neighbours.astype(np.int32), graph.starts.astype(np.int32)
    heard = csr_array((on_links, *lists), shape=(graph.size, graph.size))
    kept = np.maximum(1 - heard.sum(axis=1), 0)
    return csr_array(heard + diags_array(kept))


def _gap_by_iterating(mixing: csr_array, steps: int) -> tuple[float, bool]:
    transposed = mixing.T
    square, converged = _largest_eigenvalue(
        lambda x: transposed @ (mixing @ x),
        mixing.shape[0],
        lambda value: min(value, 1 - value),
        steps,
    )
    return 1 - math.sqrt(max(square, 0)), converged


def _fill(mixing: csr_array) -> int:
    """Estimate the entries of an LU factor: the matrix's envelope after reordering or, if the graph
    is nearly a tree, a dense block for the agents on its cycles."""
    size = mixing.shape[0]
    places = np.argsort(reverse_cuthill_mckee(mixing, symmetric_mode=True))
    envelope = (places - np.minimum.reduceat(places[mixing.indices], mixing.indptr[:-1])).sum()
    cycles = (mixing.nnz - size) // 2 - (size - 1)
    return int(min(envelope, 2 * cycles**2))


def _gap_by_factorising(mixing: csr_array) -> float:
    """[[I, −P], [−Pᵀ, I]] is a Laplacian with eigenvalues 1 ± σ. Inverted, 1/(1 − σ₂) leads."""
    cover = block_array([[None, mixing], [mixing.T, None]], format="csc")
    laplacian = (diags_array(cover.sum(axis=0)) - cover).tocsc()
    # Holding one node at 0 makes it invertible and changes a solution only by a constant.
    factors = splu(
        laplacian[1:, 1:],
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    inverse, _ = _largest_eigenvalue(
        lambda x: np.concatenate([[0.0], factors.solve(x[1:])]), cover.shape[0], abs, _STEPS
    )
    return 1 / inverse


def _largest_eigenvalue(
    operator: Callable[[Floats], Floats], size: int, scale: Callable[[float], float], steps: int
) -> tuple[float, bool]:
    """A symmetric operator's top eigenvalue on vectors that sum to 0, and whether it converged.

    This is Lanczos's recurrence from a fixed start. The extreme eigenvalue needs no
    reorthogonalisation, and sums avoid BLAS, whose order depends on its number of threads.
    """
    vector = generator(0, "lanczos").standard_normal(size)
    vector -= vector.mean()
    vector /= math.sqrt((vector * vector).sum())
    previous = np.zeros(size)
    diagonal: list[float] = []
    beside: list[float] = []
    value = norm = 0.0
    for step in range(steps):
        image = operator(vector) - norm * previous
        diagonal.append((image * vector).sum())
        image -= diagonal[-1] * vector
        image -= image.mean()
        norm = math.sqrt((image * image).sum())
        exhausted = norm < 1e-14
        if exhausted or step < 50 or step % 10 == 0:
            values, vectors = eigh_tridiagonal(
                diagonal, beside, select="i", select_range=(step, step)
            )
            value = float(values[0])
            if exhausted or norm * abs(vectors[-1, 0]) <= _RESIDUAL * scale(value):
                return value, True
        beside.append(norm)
        previous, vector = vector, image / norm
    return value, False
