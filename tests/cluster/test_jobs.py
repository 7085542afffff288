"""Several jobs on one cluster's engine."""

import pytest

import archsim
from archsim.cluster import GraphWorkload, TaskGraph
from archsim.cluster.run.job import Job
from archsim.objects import Cluster, Host, Root
from tests.cluster.rig import B


class Several(GraphWorkload):
    """Hands the cluster a job for each function that fills a graph. The first is the workload's own."""

    def __init__(self, *fills):
        super().__init__()
        self._fills = fills

    def create(self, simulation):
        graphs = [TaskGraph(3) for _ in self._fills]
        for fill, graph in zip(self._fills, graphs, strict=True):
            fill(graph)
        jobs = [Job(graph.finish()) for graph in graphs]
        self._views = self.cluster.load_jobs(jobs, on_end=lambda: simulation.end(self))


def run(*fills):
    system = Cluster(hosts=[Host(nodes=6)], workload=Several(*fills))
    archsim.instantiate(root=Root(system=system)).simulate()
    return system.workload._views


def training(gpus, size):
    def fill(graph):
        step = graph.compute(gpus, "1ms")
        total = graph.collective("allreduce", gpus, size, after=step, lane=graph.lanes(1)[0])
        graph.wait(step, total, lag=1)
        graph.measure(total)

    return fill


def test_jobs_that_share_nothing_run_as_they_do_alone():
    fills = training([0, 1, 2], "30MB"), training([3, 4], "7MB")
    for together, fill in zip(run(*fills), fills, strict=True):
        (alone,) = run(fill)
        assert together.log()[["task", "end"]].tolist() == alone.log()[["task", "end"]].tolist() != []
        assert (
            together.steady_state(together.graph.measure).iteration == alone.steady_state(alone.graph.measure).iteration
        )


def test_debug_output_names_the_workload_and_the_background_job(cli):
    out = cli("-q", "--debug-flags", "Task", "cluster.py", "--nodes", 2, "--size", "8MB", "--background", 0.1).out
    assert "system.workload: 'background' from host_of(" in out
    assert "system.workload: 'allreduce' " in out


def test_jobs_that_share_a_link_each_get_half():
    def fill(graph):
        graph.watch(graph.transfer(0, 1, "1GB", repeat=1))

    for view in run(fill, fill):
        assert view.log()["end"].tolist() == [pytest.approx(2 * 1e9 / B * 1e12, rel=1e-4)]
