"""Graph algorithms: breadth-first search, PageRank and triangle counting, on R-MAT graphs and on files.

Each algorithm has a file of kernels, and a file with the workload that allocates their arrays and checks the result.
Arrays that are indexed by vertex are striped, so all of a vertex's words have one home.
"""
