"""The main thread of `--spawn tree`, which starts each epoch's threads as a binary tree."""

from archsim.program import kernel, notify, parallel_range
from archsim.workloads.svm.interfaces import Data, Learner, Loss, Teams, Tracker


@kernel
def run_epochs_by_tree(
    data: Data,
    model: Learner,
    loss: Loss,
    tracker: Tracker,
    teams: Teams,
    epochs: int,
    step: float,
    decay: float,
) -> None:
    """Does as sgd.run_epochs. One tree reaches the teams' places, and there another starts a thread per shard."""
    for epoch in range(epochs):
        for team in parallel_range(len(teams.first), grain=1, at=teams.first):
            for shard in parallel_range(teams.first[team], teams.last[team], grain=1):
                model.train(data, loss, teams.shard[shard], teams.shard[shard + 1], step)
        notify(epoch)
        tracker.evaluate(data, model, loss)
        step *= decay
