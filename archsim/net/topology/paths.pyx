"""Shortest paths for the pairs that are in use. A hash of the pair picks among equal ones, as ECMP does."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from archsim.core.random cimport random_below

NO_LINK = -1  # Pads a row of links.
NO_PATH = -2  # Begins the row of a pair that is not connected.

cpdef enum:
    UNREACHED = -1  # As a distance.

cdef enum:
    NO_VERTEX = -1

cdef uint64_t PAIR_HASH = 0xD1342543DE82EF95ULL  # Spreads the pairs' numbers over all random streams.


# The links that leave vertex v are those from first_link[v] up to first_link[v + 1].
cdef struct Graph:
    Py_ssize_t vertices
    const int64_t* first_link
    const int64_t* targets     # For each link.
    const int64_t* dimensions  # For each link.


def distances_from(const int64_t[::1] first_link, const int64_t[::1] targets, Py_ssize_t root):
    """Returns each vertex's hops from `root`, or UNREACHED. The graph is given as for `shortest_paths`."""
    cdef Graph graph = Graph(first_link.shape[0] - 1, &first_link[0], &targets[0], NULL)
    result = np.full(graph.vertices, UNREACHED, np.int32)
    cdef int32_t[::1] distance = result
    cdef int64_t[::1] queue = np.empty(graph.vertices, np.int64)
    measure_distances(&graph, root, &distance[0], &queue[0])
    return result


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
    # No path passes through a vertex with one link, and most vertices are such. The searches leave them out.
    passable = (np.diff(first_link) > 1)[targets]
    cdef int64_t[::1] first_passable = np.append(0, np.cumsum(passable))[first_link]
    cdef int64_t[::1] passable_targets = np.asarray(targets)[passable]
    cdef Graph searched = Graph(graph.vertices, &first_passable[0], &passable_targets[0], NULL)
    cdef int32_t[::1] distance = np.full(graph.vertices, UNREACHED, np.int32)  # From each vertex to `root`.
    cdef int64_t[::1] reached = np.empty(graph.vertices, np.int64)
    cdef Py_ssize_t reached_count = 0
    cdef int64_t[::1] scratch = np.empty(graph.vertices, np.int64)
    roots_of_pairs = search_roots(np.asarray(first_link), np.asarray(targets), np.asarray(ends))
    cdef int64_t[::1] roots = roots_of_pairs
    cdef int64_t[::1] pairs_by_root = np.argsort(roots_of_pairs, kind="stable")
    result = np.full((ends.shape[0], 2), NO_LINK, np.int32)
    cdef int32_t[:, ::1] rows = result
    cdef Py_ssize_t root = NO_VERTEX
    cdef Py_ssize_t pair, vertex, end, hops_to_root, length, hop, link, position
    cdef uint64_t stream
    for pair in pairs_by_root:
        vertex = sources[pair]
        end = ends[pair]
        if vertex == end:
            continue
        if roots[pair] != root:
            root = roots[pair]
            for position in range(reached_count):
                distance[reached[position]] = UNREACHED
            reached_count = measure_distances(&searched, root, &distance[0], &reached[0])
            PyErr_CheckSignals()
        hops_to_root = hops_from(&graph, vertex, &distance[0])
        if hops_to_root == UNREACHED:
            rows[pair, 0] = NO_PATH
            continue
        length = hops_to_root if root == end else hops_to_root + 1
        if length > rows.shape[1]:
            result = np.pad(result, ((0, 0), (0, length - rows.shape[1])), constant_values=NO_LINK)
            rows = result
        stream = seed + <uint64_t>(vertex * graph.vertices + end) * PAIR_HASH
        for hop in range(hops_to_root):
            link = pick_next_link(&graph, vertex, hops_to_root - hop - 1, &distance[0], &scratch[0], &stream)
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


cdef Py_ssize_t measure_distances(
    const Graph* graph, Py_ssize_t root, int32_t* distance, int64_t* queue
) noexcept nogil:
    """Writes the vertices' hops from `root` over the UNREACHED in `distance`, by a breadth-first search.

    It leaves the vertices that it has reached in `queue`, and returns their number.
    """
    cdef Py_ssize_t vertex, link, neighbour
    cdef Py_ssize_t head = 0
    cdef Py_ssize_t tail = 1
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
    return tail


cdef inline Py_ssize_t hops_from(const Graph* graph, Py_ssize_t vertex, const int32_t* distance) noexcept nogil:
    """Returns a vertex's distance. The search has left out a vertex with one link, so its neighbour's tells."""
    cdef Py_ssize_t link = graph.first_link[vertex]
    if distance[vertex] != UNREACHED or graph.first_link[vertex + 1] - link != 1:
        return distance[vertex]
    return UNREACHED if distance[graph.targets[link]] == UNREACHED else distance[graph.targets[link]] + 1


cdef inline Py_ssize_t pick_next_link(
    const Graph* graph, Py_ssize_t vertex, int32_t closer, const int32_t* distance, int64_t* choices, uint64_t* stream
) noexcept nogil:
    """Draws one of a vertex's links to the vertices at the distance `closer`, from those of the lowest dimension."""
    cdef Py_ssize_t link
    cdef Py_ssize_t count = 0
    cdef int64_t lowest = 0
    for link in range(graph.first_link[vertex], graph.first_link[vertex + 1]):
        if distance[graph.targets[link]] != closer:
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
