"""What a SimObject's class declares with: `from archsim.params import *`."""

from archsim.config.param import Param, VectorParam
from archsim.config.ports import RequestPort, ResponsePort, VectorRequestPort, VectorResponsePort
from archsim.config.proxy import Parent
from archsim.stats.kinds import Formula

__all__ = [
    "Formula",
    "Param",
    "Parent",
    "RequestPort",
    "ResponsePort",
    "VectorParam",
    "VectorRequestPort",
    "VectorResponsePort",
]
