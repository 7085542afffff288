"""Evaluates the objective on the simulated machine, as --track-objective asks."""

from typing import NamedTuple

from archsim.program import Array, kernel, notify, phase, remote_add, spawn, spawn_at, sync
from archsim.workloads.svm.interfaces import Data, Loss, Teams, Weights
from archsim.workloads.svm.objective import MU


@kernel
def add_losses(data: Data, model: Weights, loss: Loss, total: Array[float], first: int, last: int) -> None:
    """Adds to total[0] the losses of a shard, which is `data.order` from `first` up to `last`."""
    # Summing privately first needs only one remote update per thread.
    subtotal = 0.0
    for position in range(first, last):
        sample = data.order[position]
        subtotal += loss.cost(data.label[sample], model.score(data, data.start[sample], data.start[sample + 1]))
    remote_add(total, 0, subtotal)


@kernel
def add_team_losses(data: Data, model: Weights, loss: Loss, total: Array[float], teams: Teams, team: int) -> None:
    """Adds to total[0] the losses of a team's samples, with a thread for each shard."""
    for shard in range(teams.first[team], teams.last[team]):
        spawn(add_losses, data, model, loss, total, teams.shard[shard], teams.shard[shard + 1])


@kernel
def add_regulariser(model: Weights, total: Array[float], first: int, features: int, stride: int) -> None:
    """Adds to total[0] the regulariser's term, mu / 2 * w[i]^2, for i = first, first + stride, and so on."""
    squares = 0.0
    for i in range(first, features, stride):
        weight = model.weight(i)
        squares += weight * weight
    remote_add(total, 0, MU / 2 * squares)


# What an evaluation notifies the simulator of. The training kernels notify it of no negative number.
STARTED = -1
ENDED = -2


class Tracked(NamedTuple):
    """A Tracker that evaluates the objective with simulated threads, and so at a cost."""

    teams: Teams
    total: Array[float]  # One word, from which the simulator reads the objective.
    features: int
    threads: int  # Threads that share the regulariser.

    @kernel
    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None:
        """Sums all losses and the regulariser into total[0], and notifies the simulator before and after."""
        phase("objective")
        notify(STARTED)
        self.total[0] = 0.0
        for team in range(len(self.teams.first)):
            spawn_at(self.teams.first, team, add_team_losses, data, model, loss, self.total, self.teams, team)
        for first in range(min(self.threads, self.features)):
            spawn(add_regulariser, model, self.total, first, self.features, self.threads)
        sync()
        notify(ENDED)
        phase("main")


class Untracked(NamedTuple):
    """The Tracker of a run without --track-objective."""

    @kernel
    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None:
        """Does nothing, and compiles to no instruction."""
