"""Shortest paths for the pairs that are in use, with equal choices made by a hash of the pair."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from archsim.core.random cimport random_below


def shortest_paths(
    const int64_t[::1] first, const int64_t[::1] targets, const int64_t[::1] sources, const int64_t[::1] ends,
    const int64_t[::1] ranks, uint64_t seed,
):
    """A row of links for each source and end, padded with -1, or starting with -2 if there is no path.

    Vertex v has the links first[v] to first[v + 1], and every link has its reverse. Links of lower rank go first.
    """
    cdef Py_ssize_t vertices = first.shape[0] - 1, pair, link, vertex, root = -1, length, choices
    cdef int32_t[::1] distance = np.empty(vertices, np.int32)
    cdef int64_t[::1] pending = np.empty(vertices, np.int64)
    cdef uint64_t stream
    # Endpoints on one switch share its search.
    at, to = np.asarray(first), np.asarray(ends)
    hubs = np.where(at[to + 1] - at[to] == 1, np.append(targets, 0)[at[to]], to)
    cdef int64_t[::1] roots = hubs, order = np.argsort(hubs, kind="stable")
    result = np.full((len(to), 2), -1, np.int32)
    cdef int32_t[:, ::1] rows = result
    for pair in order:
        vertex = sources[pair]
        if vertex == ends[pair]:
            continue
        if roots[pair] != root:
            root = roots[pair]
            search(&first[0], &targets[0], &distance[0], &pending[0], vertices, root)
            PyErr_CheckSignals()
        if distance[vertex] < 0:
            rows[pair, 0] = -2
            continue
        length = distance[vertex] + (root != ends[pair])
        if length > rows.shape[1]:
            rows = result = np.pad(result, ((0, 0), (0, length - rows.shape[1])), constant_values=-1)
        stream = seed + <uint64_t>(vertex * vertices + ends[pair]) * 0xD1342543DE82EF95ULL
        for length in range(distance[vertex]):
            choices = 0
            for link in range(first[vertex], first[vertex + 1]):
                if distance[targets[link]] < distance[vertex] and (not choices or ranks[link] <= ranks[pending[0]]):
                    choices *= choices and ranks[link] == ranks[pending[0]]
                    pending[choices] = link
                    choices += 1
            link = rows[pair, length] = pending[random_below(&stream, choices)]
            vertex = targets[link]
        if root != ends[pair]:
            link = first[root]
            while targets[link] != ends[pair]:
                link += 1
            rows[pair, distance[sources[pair]]] = link
    return result


cdef void search(
    const int64_t* first, const int64_t* targets, int32_t* distance, int64_t* pending, Py_ssize_t vertices,
    Py_ssize_t root,
) noexcept nogil:
    cdef Py_ssize_t vertex, link, head = 0, tail = 1
    for vertex in range(vertices):
        distance[vertex] = -1
    distance[root], pending[0] = 0, root
    while head < tail:
        vertex = pending[head]
        head += 1
        for link in range(first[vertex], first[vertex + 1]):
            if distance[targets[link]] < 0:
                distance[targets[link]] = distance[vertex] + 1
                pending[tail] = targets[link]
                tail += 1
