"""What a user's own SGD algorithm may import; see docs/own-algorithms.md."""

from archsim.workloads.svm.interfaces import Data, Loss
from archsim.workloads.svm.own_algorithm import Training
from archsim.workloads.svm.sgd import draw, train_on_sample

__all__ = ["Data", "Loss", "Training", "draw", "train_on_sample"]
