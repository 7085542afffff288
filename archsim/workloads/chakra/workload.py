"""The workload `chakra`, which replays a Chakra trace on a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from archsim.cluster import GraphWorkload
from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.graph.replicas import with_all_replicas
from archsim.cluster.graph.tasks import TaskTables, refuse_cycles
from archsim.config.param import Param, VectorParam
from archsim.core.errors import InputError
from archsim.formats.chakra.groups import GroupFile, group_files_beside, read_group_file
from archsim.formats.chakra.ranks import Trace, find_ranks, read_trace
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.footprint import replay_bytes
from archsim.workloads.chakra.from_extras import rebuild_graph
from archsim.workloads.chakra.mirror import mirrored
from archsim.workloads.chakra.replay import Replay, ReplaySettings

# The parameters that only say how to read the standard fields.
_STANDARD_FIELD_PARAMETERS = ("roofline", "algorithm", "comm_groups", "dimensions")


class Chakra(GraphWorkload):
    """Replays an MLCommons Chakra trace, with rank r on GPU r."""

    trace = Param.Path("Trace to replay: the PREFIX of PREFIX.0.et, PREFIX.1.et and so on, one such file, or a folder")
    roofline = Param.Bool(False, "Whether to time nodes by num_ops and tensor_size even if they have a duration")
    extras = Param.Bool(True, "Whether to rebuild an exported task graph from the trace's archsim_* attributes")
    algorithm = Param.Choice(["auto", *ALGORITHMS])("auto", "Algorithm for the collectives whose operation it supports")
    comm_groups = Param.Path(None, "ASTRA-sim's JSON file of process groups; by default one that lies beside the trace")
    dimensions = VectorParam.Int([], "Ranks along each dimension of involved_dim, fastest first: 4,2", minimum=1)
    fold_replicas = Param.Bool(
        True, "Whether one GPU computes for all that are like it, if the trace has only rank 0", timing=True
    )
    values_before_added: ClassVar[Mapping[str, object]] = {"fold_replicas": False}

    def input_files(self) -> list[str]:
        """Returns the ranks' files, and any file of groups that a replay would find beside them."""
        files = list(find_ranks(self.trace).values())
        if files and not self.comm_groups:
            files += group_files_beside(files[0])
        return list(map(str, files))

    def make_tasks(self) -> TaskTables:
        """Reads the trace, and builds its task graph from an export's extras or else from the standard fields."""
        rank_files = read_trace(self.trace, replay_bytes)
        is_export = extras.is_export(rank_files)
        uses_extras = is_export and self.extras
        extras.check_whole(rank_files)
        self.refuse_unless(is_export, "the trace has no archsim_* attributes", "extras")
        self.refuse_unless(not uses_extras, "an exported graph needs --no-extras for it", *_STANDARD_FIELD_PARAMETERS)
        nodes = sum(len(rank_file.nodes) for rank_file in rank_files)
        if nodes == 0 and not is_export:
            raise InputError(rank_files[0].path, None, "the trace has no nodes")

        ranks = f"{len(rank_files):,} ranks" if len(rank_files) > 1 else "rank 0"
        self._trace_summary = f"{self.trace}: {nodes:,} nodes of {ranks}"
        self._further_summary_rows: list[tuple[str, str]] = []
        if uses_extras:
            graph = rebuild_graph(rank_files)
            self._trace_summary += f", exported from {rank_files[0].metadata.get('archsim_workload')}"
        else:
            graph = self._graph_from_standard_fields(rank_files, is_export)
        refuse_cycles(graph)
        return graph if self.fold_replicas and self.may_fold else with_all_replicas(graph)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        """Returns the rows of the run's summary, starting with one that describes the trace."""
        return [("trace", self._trace_summary), *super().summary(values), *self._further_summary_rows]

    def _graph_from_standard_fields(self, rank_files: Trace, is_export: bool) -> TaskTables:
        """Builds the task graph from the fields that any tool writes. A lone rank 0 is mirrored on every GPU."""
        gpus = self.layout.gpus
        is_mirrored = len(rank_files) == 1 and not is_export and gpus > 0
        self._require_device_per_rank(len(rank_files))
        self._trace_summary += self._describe_placement(len(rank_files), is_mirrored)
        if self.dimensions:
            applies = any("involved_dim" in node.attributes for rank_file in rank_files for node in rank_file.nodes)
            self.refuse_unless(applies, "no node has an involved_dim", "dimensions")
        group_file = self._find_group_file(rank_files[0].path, is_export)
        if group_file:
            self._further_summary_rows.append(("groups", str(group_file.path)))

        settings = ReplaySettings(
            gpus=gpus,
            mirrored_ranks=gpus if is_mirrored else 0,
            roofline=self.roofline,
            group_file=group_file,
            dimensions=self.dimensions,
            algorithm=self.algorithm,
        )
        replay = Replay(rank_files, settings)
        algorithms_used = {collective.algorithm for collective in replay.graph.collectives}
        self.refuse_unless(self.algorithm in algorithms_used, "it has none of the trace's collectives", "algorithm")

        self._report_side_streams(replay.side_stream_kernels)
        if is_export and (caveat := extras.caveat(rank_files)):
            self.simulation.warn(caveat)
        for warning in replay.warnings:
            self.simulation.warn(warning)
        return mirrored(replay.graph, gpus, self.trace) if is_mirrored and gpus > 1 else replay.graph

    def _report_side_streams(self, kernels: int) -> None:
        """Tells the user that gpuUtilization and --stragglers leave out the kernels on side streams, if any."""
        if kernels == 0:
            return
        fact = f"{kernels:,} compute nodes run beside their GPU's busiest stream"
        self._further_summary_rows.append(("streams", f"{fact}, and gpuUtilization leaves them out"))
        if self.stragglers:
            self.simulation.warn("--stragglers slows only the busiest stream of a GPU")

    def _find_group_file(self, rank_path: Path, is_export: bool) -> GroupFile | None:
        """Reads the file of groups that --comm-groups names, or else the one beside the trace, if there is one."""
        if self.comm_groups:
            return read_group_file(Path(self.comm_groups))
        if is_export:  # An export lists its own groups, so a file beside it is another trace's.
            return None
        found = group_files_beside(rank_path)
        if len(found) > 1:
            raise InputError(found[0], None, f"{found[1].name} may hold the groups too; name one with --comm-groups")
        return read_group_file(found[0]) if found else None

    def _require_device_per_rank(self, ranks: int) -> None:
        """Refuses a trace that has more ranks than the cluster has GPUs and CPU machines."""
        gpus = self.layout.gpus
        cpu_nodes = self.layout.cpu_nodes
        if ranks > gpus + cpu_nodes:
            devices = f"{gpus:,} GPUs and {cpu_nodes:,} CPU machines" if cpu_nodes else f"{gpus:,} GPUs"
            raise InputError(self.trace, None, f"the trace has {ranks:,} ranks, and the cluster {devices}")

    def _describe_placement(self, ranks: int, is_mirrored: bool) -> str:
        """Returns the summary's clause on where the ranks run. It is empty if there is exactly one rank per GPU."""
        gpus = self.layout.gpus
        if ranks == gpus:
            return ""
        if ranks > gpus:
            return f", the last {ranks - gpus:,} on CPU machines"
        if is_mirrored:
            return f", mirrored on all {gpus:,} GPUs"
        return f", on the first of {gpus:,} GPUs"
