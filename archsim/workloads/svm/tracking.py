"""Evaluates the objective on the simulated machine, as --track-objective asks."""

from typing import NamedTuple

from archsim.program import Array, kernel, notify, phase, remote_add, spawn, spawn_at, sync
from archsim.workloads.svm.objective import MU
from archsim.workloads.svm.sgd import Data, Loss, Teams, Weights

STARTED, ENDED = -1, -2  # What it tells the host.


@kernel
def add_losses(data: Data, model: Weights, loss: Loss, total: Array[float], first: int, last: int) -> None:
    mine = 0.0
    for position in range(first, last):
        sample = data.order[position]
        mine += loss.cost(data.label[sample], model.margin(data, data.start[sample], data.start[sample + 1]))
    remote_add(total, 0, mine)


@kernel
def add_team(data: Data, model: Weights, loss: Loss, total: Array[float], teams: Teams, team: int) -> None:
    for shard in range(teams.first[team], teams.last[team]):
        spawn(add_losses, data, model, loss, total, teams.shard[shard], teams.shard[shard + 1])


@kernel
def add_squares(model: Weights, total: Array[float], first: int, features: int, stride: int) -> None:
    mine = 0.0
    for i in range(first, features, stride):
        weight = model.weight(i)
        mine += weight * weight
    remote_add(total, 0, MU / 2 * mine)


class Tracked(NamedTuple):
    teams: Teams
    total: Array[float]
    features: int
    threads: int

    @kernel
    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None:
        phase("objective")
        notify(STARTED)
        self.total[0] = 0.0
        for team in range(len(self.teams.first)):
            spawn_at(self.teams.first, team, add_team, data, model, loss, self.total, self.teams, team)
        for first in range(min(self.threads, self.features)):
            spawn(add_squares, model, self.total, first, self.features, self.threads)
        sync()
        notify(ENDED)
        phase("main")


class Untracked(NamedTuple):
    @kernel
    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None:
        pass
