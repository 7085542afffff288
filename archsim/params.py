"""The declarations of a SimObject's parameters, ports and statistics: `from archsim.params import *`."""

from archsim.config.param import Param, VectorParam
from archsim.config.ports import RequestPort, ResponsePort, VectorRequestPort, VectorResponsePort
from archsim.config.proxy import Parent
from archsim.stats.kinds import Distribution, Formula, Scalar, Utilization, Vector, ratio

__all__ = [
    "Distribution",
    "Formula",
    "Param",
    "Parent",
    "RequestPort",
    "ResponsePort",
    "Scalar",
    "Utilization",
    "Vector",
    "VectorParam",
    "VectorRequestPort",
    "VectorResponsePort",
    "ratio",
]
