"""Partition embeddings: Ward's linkage after smoothing over the nearest-neighbour graph."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
import scipy.sparse
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from ..utils.vectors import centre_rows


@dataclass(frozen=True)
class PartitionConfig:
    sample_size: int = 5000  # time and memory are quadratic in it
    neighbour_count: int = 15
    smoothing_steps: int = 8
    # Modularity merges small classes (its resolution limit). So the selected partition is the
    # finest one whose modularity is within this fraction of the maximum.
    modularity_tolerance: float = 0.05
    # Bounds on a cluster count that the user did not give.
    max_cluster_count: int = 200
    min_mean_cluster_size: int = 5
    candidate_count: int = 60
    subcluster_count: int = 500  # a row outside the sample joins the nearest of these


def partition_embeddings(
    embeddings: np.ndarray, rows: np.ndarray, cluster_count: int | None, config: PartitionConfig
) -> np.ndarray:
    """Return a cluster id for each of `rows`, which index `embeddings` in random order.

    There are fewer than `cluster_count` clusters only if too few embeddings differ.
    """
    sample = embeddings[rows[: config.sample_size]].astype(np.float32)
    if len(sample) < 2:
        return np.zeros(len(rows), dtype=int)
    centred = centre_rows(sample)
    graph = _build_graph(centred, min(config.neighbour_count, isqrt(len(sample))))
    tree = _build_tree(_smooth_vectors(centred, graph, config.smoothing_steps))
    cluster_count = cluster_count or _select_cluster_count(tree, graph, config)
    clusters = _cut_tree(tree, cluster_count)
    if len(rows) == len(sample):
        return clusters

    subclusters = _cut_tree(tree, max(config.subcluster_count, cluster_count))
    parents = clusters[np.unique(subclusters, return_index=True)[1]]
    centroids = compute_centroids(sample, subclusters).astype(embeddings.dtype)
    nearest = pairwise_distances_argmin(embeddings, centroids)
    return np.concatenate([clusters, parents[nearest[rows[len(sample) :]]]])


def build_indicator_matrix(clusters: np.ndarray) -> scipy.sparse.csr_array:
    """Return a 0/1 matrix of shape (cluster_count, len(clusters))."""
    ones = np.ones(len(clusters), dtype=np.float32)
    return scipy.sparse.csr_array((ones, (clusters, np.arange(len(clusters)))))


def compute_centroids(embeddings: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the unit-norm mean of each cluster, shape (cluster_count, hidden_size)."""
    return normalize(build_indicator_matrix(clusters) @ embeddings)


def order_by_similarity(embeddings: np.ndarray, clusters: np.ndarray) -> list[int]:
    """Return the ids of two or more `clusters`, ordered so that similar ones are adjacent."""
    return leaves_list(_build_tree(compute_centroids(embeddings, clusters))).tolist()


def _build_graph(vectors: np.ndarray, neighbour_count: int) -> scipy.sparse.coo_array:
    """Return symmetric edge weights, which decrease with the rank of a neighbour."""
    distances = -vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    columns = np.empty((len(vectors), neighbour_count), dtype=int)
    for neighbours, row in zip(columns, distances, strict=True):
        nearest = np.argpartition(row, neighbour_count - 1)[:neighbour_count]
        neighbours[:] = nearest[row[nearest].argsort()]
    weights = np.tile(np.arange(1, neighbour_count + 1, dtype=np.float32) ** -0.5, len(vectors))
    rows = np.repeat(np.arange(len(vectors)), neighbour_count)
    directed = scipy.sparse.csr_array((weights, (rows, columns.ravel())), shape=distances.shape)
    return (directed + directed.T).tocoo()


def _smooth_vectors(vectors: np.ndarray, graph: scipy.sparse.coo_array, steps: int) -> np.ndarray:
    """Replace each vector by the weighted mean of itself and its neighbours, `steps` times."""
    transitions = normalize(graph + scipy.sparse.eye_array(len(vectors), dtype=np.float32), "l1")
    for _ in range(steps):
        vectors = transitions @ vectors
    return centre_rows(vectors)


def _build_tree(vectors: np.ndarray) -> np.ndarray:
    """Return Ward's linkage of unit-norm `vectors`. A matrix product is faster than `pdist`."""
    similarities = squareform(vectors @ vectors.T, checks=False)
    return linkage(np.sqrt((2 - 2 * similarities).clip(min=0)), "ward")


def _cut_tree(tree: np.ndarray, cluster_count: int) -> np.ndarray:
    return fcluster(tree, cluster_count, "maxclust") - 1


def _select_cluster_count(
    tree: np.ndarray, graph: scipy.sparse.coo_array, config: PartitionConfig
) -> int:
    max_count = min(config.max_cluster_count, graph.shape[0] // config.min_mean_cluster_size)
    counts = np.unique(np.geomspace(2, max(max_count, 2), config.candidate_count).round())
    scores = np.array([_compute_modularity(graph, _cut_tree(tree, int(n))) for n in counts])
    min_score = scores.max() - config.modularity_tolerance * abs(scores.max())
    return int(counts[scores >= min_score][-1])


def _compute_modularity(graph: scipy.sparse.coo_array, clusters: np.ndarray) -> float:
    weights, sources = graph.data / graph.data.sum(), clusters[graph.row]
    internal_weight = weights[sources == clusters[graph.col]].sum()
    return float(internal_weight - (np.bincount(sources, weights) ** 2).sum())
