"""Shortest paths for the pairs that are in use. A hash of the pair picks among equal ones, as ECMP does."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from archsim.core.random cimport random_below

NO_LINK = -1  # Pads a row of links.
NO_PATH = -2  # Begins the row of a pair that is not connected.

cdef enum:
    UNREACHED = -1  # As a distance.
    NO_VERTEX = -1

cdef uint64_t PAIR_HASH = 0xD1342543DE82EF95ULL  # Spreads the pairs' numbers over all random streams.


# The links that leave vertex v are those from first_link[v] up to first_link[v + 1].
cdef struct Graph:
    Py_ssize_t vertices
    const int64_t* first_link
    const int64_t* targets     # For each link.
    const int64_t* dimensions  # For each link.


def shortest_paths(
    const int64_t[::1] first_link,
    const int64_t[::1] targets,
    const int64_t[::1] sources,
    const int64_t[::1] ends,
    const int64_t[::1] dimensions,
    uint64_t seed,
):
    """Returns a shortest path from each source vertex to its end, as a row of links that NO_LINK pads.

    The links that leave vertex v are those from first_link[v] up to first_link[v + 1], and every link must have its
    reverse. `targets` and `dimensions` have an entry per link. A path takes the links of lower dimensions first.
    """
    cdef Graph graph = Graph(first_link.shape[0] - 1, &first_link[0], &targets[0], &dimensions[0])
    cdef int32_t[::1] distance = np.empty(graph.vertices, np.int32)  # From each vertex to `root`.
    cdef int64_t[::1] scratch = np.empty(graph.vertices, np.int64)
    roots_of_pairs = search_roots(np.asarray(first_link), np.asarray(targets), np.asarray(ends))
    cdef int64_t[::1] roots = roots_of_pairs
    cdef int64_t[::1] pairs_by_root = np.argsort(roots_of_pairs, kind="stable")
    result = np.full((ends.shape[0], 2), NO_LINK, np.int32)
    cdef int32_t[:, ::1] rows = result
    cdef Py_ssize_t root = NO_VERTEX
    cdef Py_ssize_t pair, vertex, end, hops_to_root, length, hop, link
    cdef uint64_t stream
    for pair in pairs_by_root:
        vertex = sources[pair]
        end = ends[pair]
        if vertex == end:
            continue
        if roots[pair] != root:
            root = roots[pair]
            measure_distances(&graph, root, &distance[0], &scratch[0])
            PyErr_CheckSignals()
        hops_to_root = distance[vertex]
        if hops_to_root == UNREACHED:
            rows[pair, 0] = NO_PATH
            continue
        length = hops_to_root if root == end else hops_to_root + 1
        if length > rows.shape[1]:
            result = np.pad(result, ((0, 0), (0, length - rows.shape[1])), constant_values=NO_LINK)
            rows = result
        stream = seed + <uint64_t>(vertex * graph.vertices + end) * PAIR_HASH
        for hop in range(hops_to_root):
            link = pick_next_link(&graph, vertex, &distance[0], &scratch[0], &stream)
            rows[pair, hop] = link
            vertex = targets[link]
        if root != end:
            rows[pair, hops_to_root] = link_between(&graph, root, end)
    return result


cdef search_roots(first_link, targets, ends):
    """Returns the vertex from which to search for each end: its neighbour if it has only one, or else the end itself.

    All endpoints on one switch then share one search.
    """
    roots = ends.copy()
    has_one_link = first_link[ends + 1] - first_link[ends] == 1
    roots[has_one_link] = targets[first_link[ends[has_one_link]]]
    return roots


cdef void measure_distances(const Graph* graph, Py_ssize_t root, int32_t* distance, int64_t* queue) noexcept nogil:
    """Fills `distance` with each vertex's hops from `root`, by a breadth-first search."""
    cdef Py_ssize_t vertex, link, neighbour
    cdef Py_ssize_t head = 0
    cdef Py_ssize_t tail = 1
    for vertex in range(graph.vertices):
        distance[vertex] = UNREACHED
    distance[root] = 0
    queue[0] = root
    while head < tail:
        vertex = queue[head]
        head += 1
        for link in range(graph.first_link[vertex], graph.first_link[vertex + 1]):
            neighbour = graph.targets[link]
            if distance[neighbour] == UNREACHED:
                distance[neighbour] = distance[vertex] + 1
                queue[tail] = neighbour
                tail += 1


cdef inline Py_ssize_t pick_next_link(
    const Graph* graph, Py_ssize_t vertex, const int32_t* distance, int64_t* choices, uint64_t* stream
) noexcept nogil:
    """Draws one of a vertex's links that lead closer to the root, from those of the lowest dimension."""
    cdef Py_ssize_t link
    cdef Py_ssize_t count = 0
    cdef int64_t lowest = 0
    for link in range(graph.first_link[vertex], graph.first_link[vertex + 1]):
        if distance[graph.targets[link]] >= distance[vertex]:
            continue
        if count == 0 or graph.dimensions[link] < lowest:
            lowest = graph.dimensions[link]
            count = 0
        if graph.dimensions[link] == lowest:
            choices[count] = link
            count += 1
    return choices[random_below(stream, count)]


cdef inline Py_ssize_t link_between(const Graph* graph, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
    """Returns the link from a vertex to its neighbour."""
    cdef Py_ssize_t link = graph.first_link[source]
    while graph.targets[link] != target:
        link += 1
    return link
