"""The workload `chakra`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from archsim.cluster import GraphWorkload
from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.graph.tasks import TaskTables, refuse_cycles
from archsim.config.param import Param, VectorParam
from archsim.core.errors import InputError
from archsim.formats.chakra.groups import GroupFile, group_files_beside, read_group_file
from archsim.formats.chakra.ranks import Rank, find_ranks, read_trace
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.footprint import replay_bytes
from archsim.workloads.chakra.mirror import mirrored
from archsim.workloads.chakra.replay import Replay, Settings


class Chakra(GraphWorkload):
    """Replays an MLCommons Chakra trace, with rank r on GPU r."""

    trace = Param.Path("The PREFIX of PREFIX.0.et, PREFIX.1.et and so on; or one of them, or their folder")
    roofline = Param.Bool(False, "Whether num_ops and tensor_size time a node that has a recorded duration too")
    extras = Param.Bool(True, "Whether the archsim_* attributes of an exported task graph count")
    algorithm = Param.Choice(["auto", *ALGORITHMS])("auto", "Algorithm of the collectives for which it has a form")
    comm_groups = Param.Path(None, "ASTRA-sim's JSON file of process groups; none for one that lies beside the trace")
    dimensions = VectorParam.Int([], "Ranks along each dimension of involved_dim, fastest first: 4,2", minimum=1)

    def input_files(self) -> list[str]:
        files = list(find_ranks(self.trace).values())
        if files and not self.comm_groups:
            files += group_files_beside(files[0])
        return list(map(str, files))

    def make_tasks(self) -> TaskTables:
        ranks = read_trace(self.trace, replay_bytes)
        exported = extras.is_export(ranks)
        folds = exported and self.extras
        extras.check_whole(ranks)
        self.refuse_unless(exported, "the trace has no archsim_* attributes", "extras")
        of_standard_fields = "roofline", "algorithm", "comm_groups", "dimensions"
        self.refuse_unless(not folds, "an exported graph needs --no-extras for it", *of_standard_fields)
        nodes = sum(len(rank.nodes) for rank in ranks)
        if not nodes and not exported:
            raise InputError(ranks[0].path, None, "the trace has no nodes")
        self._about = f"{self.trace}: {nodes:,} nodes of " + (f"{len(ranks):,} ranks" if ranks[1:] else "rank 0")
        self._details: list[tuple[str, str]] = []  # Further rows of the summary.
        if folds:
            graph = extras.folded(ranks)
            self._about += f", exported from {ranks[0].metadata.get('archsim_workload')}"
        else:
            graph = self._from_standard_fields(ranks, exported)
        refuse_cycles(graph)
        return graph

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        return [("trace", self._about), *super().summary(values), *self._details]

    def _from_standard_fields(self, ranks: list[Rank], exported: bool) -> TaskTables:
        gpus = self.layout.gpus
        copies = gpus if len(ranks) == 1 and not exported else 0
        self._place(len(ranks), copies)
        has_dimensions = (("involved_dim" in node.attributes) for rank in ranks for node in rank.nodes)
        self.refuse_unless(not self.dimensions or any(has_dimensions), "no node has an involved_dim", "dimensions")
        group_file = self._group_file(ranks[0].path, exported)
        if group_file:
            self._details.append(("groups", str(group_file.path)))

        replay = Replay(ranks, Settings(gpus, copies, self.roofline, group_file, self.dimensions, self.algorithm))
        algorithms = {collective.algorithm for collective in replay.tasks.collectives}
        self.refuse_unless(self.algorithm in algorithms, "it has none of the trace's collectives", "algorithm")
        if replay.side_kernels:
            nodes = f"{replay.side_kernels:,} compute nodes run beside their GPU's busiest stream"
            self._details.append(("streams", f"{nodes}, and gpuUtilization leaves them out"))
            if self.stragglers:
                self.simulation.warn("--stragglers slows only the busiest stream of a GPU")
        if exported and (caveat := extras.caveat(ranks)):
            self.simulation.warn(caveat)
        for text in replay.warnings:
            self.simulation.warn(text)
        return mirrored(replay.tasks, copies, self.trace) if copies else replay.tasks

    def _group_file(self, rank_file: Path, exported: bool) -> GroupFile | None:
        """An export lists its own groups, so a file beside it is another trace's."""
        if self.comm_groups:
            return read_group_file(Path(self.comm_groups))
        found = [] if exported else group_files_beside(rank_file)
        if len(found) > 1:
            raise InputError(found[0], None, f"{found[1].name} may hold the groups too; name one with --comm-groups")
        return read_group_file(found[0]) if found else None

    def _place(self, ranks: int, copies: int) -> None:
        """Checks that the cluster has a device for each rank, and says in the summary which ones it uses."""
        gpus, cpu_nodes = self.layout.gpus, self.layout.cpu_nodes
        if ranks > gpus + cpu_nodes:
            devices = f"{gpus:,} GPUs and {cpu_nodes:,} CPU machines" if cpu_nodes else f"{gpus:,} GPUs"
            raise InputError(self.trace, None, f"the trace has {ranks:,} ranks, and the cluster {devices}")
        if ranks > gpus:
            self._about += f", the last {ranks - gpus:,} on CPU machines"
        elif ranks < gpus:
            self._about += f", mirrored on all {gpus:,} GPUs" if copies else f", on the first of {gpus:,} GPUs"
