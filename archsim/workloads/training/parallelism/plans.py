"""What a pipeline's planner is asked, what it answers, and why it may refuse."""

from typing import NamedTuple

from archsim.config.units import brief_bytes
from archsim.core.errors import ConfigError
from archsim.formats.profile import Profile

MAX_WORKERS = 2**16
MAX_STATES = 2**25  # Cuts times workers: the search keeps four bytes for each.
MAX_MICROBATCHES = 2**30


class Platform(NamedTuple):
    """Bandwidths are in bytes a second. They and the memory may be infinite."""

    workers: int
    host_size: int  # Workers in a host.
    inner_bandwidth: float  # HostTopology a host.
    sync_bandwidth: float  # For the weights of a stage that spans hosts.
    activation_bandwidth: float  # For one worker's activations when they cross hosts.
    memory: float  # Bytes of a GPU.


class Rules(NamedTuple):
    stashing: bool = True  # Whether each minibatch in flight keeps its version of the weights.
    microbatches: int | None = None  # Into how many a flushing schedule cuts a minibatch. None is 1F1B.
    replicas: tuple[int, ...] | None = None  # Of each stage, if only the cuts are to be searched.
    given_stages: bool = False  # Whether the cuts are the profile's own.
    max_cuts: int = 20_000


class Stage(NamedTuple):
    layers: tuple[int, ...]  # Ascending positions in the profile.
    replicas: int
    first_worker: int
    sent: int  # The activation bytes that cross the cut after it.
    memory: int  # The planned peak bytes of a worker.


class PipelinePlan(NamedTuple):
    stages: tuple[Stage, ...]
    bottleneck: float  # Seconds a minibatch, by PipeDream's formula.
    complete: bool  # Whether the search for the best plan covered all cuts.


def check_request(profile: Profile, platform: Platform, rules: Rules) -> None:
    if not profile.layers:
        raise ConfigError(f"{profile.name} has no layers")
    for field, value in [*platform._asdict().items(), ("max_cuts", rules.max_cuts)]:
        if not value > 0:
            raise ConfigError(f"a plan needs a positive {field}, not {value}")
    if platform.workers > (most := min(MAX_WORKERS, MAX_STATES // (len(profile.layers) + 1))):
        raise ConfigError(f"a plan for {profile.name} may have at most {most:,} workers, not {platform.workers:,}")
    if rules.microbatches is not None and not 1 <= rules.microbatches <= MAX_MICROBATCHES:
        raise ConfigError(f"a minibatch may have 1 to {MAX_MICROBATCHES:,} microbatches, not {rules.microbatches:,}")
    if rules.replicas is None:
        return
    if min(rules.replicas, default=0) < 1:
        raise ConfigError("every stage needs at least one replica")
    if sum(rules.replicas) != platform.workers:
        raise ConfigError(f"the replicas add up to {sum(rules.replicas):,}, but there are {platform.workers:,} workers")
    if len(rules.replicas) > len(profile.layers):
        raise ConfigError(
            f"{len(rules.replicas):,} stages need as many layers, but {profile.name} has only {len(profile.layers):,}"
        )


def check_given_stages(profile: Profile, platform: Platform, rules: Rules, stages: int) -> None:
    if stages > platform.workers:
        raise ConfigError(f"{profile.name} has {stages:,} stages, but there are only {platform.workers:,} workers")
    if rules.replicas is not None and len(rules.replicas) != stages:
        raise ConfigError(f"{profile.name} has {stages:,} stages, but replicas are given for {len(rules.replicas):,}")


def check_memory(profile: Profile, platform: Platform, rules: Rules) -> None:
    """Refuses what no cuts and no replicas could make fit."""
    layers, parts = profile.layers, rules.microbatches or 1
    weights = sum(layer.parameters for layer in layers)
    if 2 * weights > platform.workers * platform.memory:
        raise ConfigError(
            f"{profile.name} does not fit: its weights and gradients take {brief_bytes(2 * weights)}, and "
            f"{platform.workers:,} x {brief_bytes(platform.memory)} of GPU memory is "
            f"{brief_bytes(platform.workers * platform.memory)}"
        )
    for layer in layers:
        held = layer.activation + layer.kept + sum(layers[k].activation for k in set(layer.inputs))
        share = held * -(-parts // platform.workers) // parts
        if 2 * layer.parameters + share > platform.memory:
            raise ConfigError(
                f"layer '{layer.name}' of {profile.name} alone does not fit a GPU of {brief_bytes(platform.memory)}: "
                f"its weights and gradients take {brief_bytes(2 * layer.parameters)} "
                f"and its activations {brief_bytes(share)}"
            )


def no_fit(profile: Profile, platform: Platform, rules: Rules, complete: bool) -> ConfigError:
    """For when the search finds nothing, although `check_memory` passed."""
    weights = sum(layer.parameters for layer in profile.layers)
    activations = sum(layer.activation + layer.kept for layer in profile.layers)
    fixed = " with these stages" if rules.given_stages or rules.replicas else ""
    searched = "" if complete else " among the cuts searched"
    kept = "activations and weights" if rules.stashing else "activations"
    copies = "" if rules.microbatches else f", and a stage keeps its {kept} once for each minibatch in flight"
    return ConfigError(
        f"no plan{fixed}{searched} fits {profile.name} into {platform.workers:,} x {brief_bytes(platform.memory)} "
        f"of GPU memory: its weights and gradients take {brief_bytes(2 * weights)} and a minibatch's activations "
        f"{brief_bytes(activations)}{copies}"
    )
