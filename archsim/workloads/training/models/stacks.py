"""Software stacks, such as Megatron Core. Each but the default is a YAML file, in presets/ or of the user's own."""

from __future__ import annotations

from typing import NamedTuple

from archsim.config.catalog import Catalog
from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.simobject import SimObject
from archsim.io.own_files import folder_of

FITTED_KEYS = ("launch_time", "elementwise_cost", "attention_cost")


class StateBytes(NamedTuple):
    """The bytes per parameter of a model's state under Adam, before any of it is sharded."""

    weights: int
    gradients: int
    optimiser: int  # Adam's two moments, and any 32-bit copies of the weights and the gradients.
    sent_gradients: int  # A gradient's bytes on the network.

    @property
    def update_traffic(self) -> int:
        """What a step of the optimiser moves: it reads the gradient, rewrites its own state, and writes the weight."""
        return self.gradients + 2 * self.optimiser + self.weights


_MIXED_STATE = {"bf16": StateBytes(2, 4, 12, 4), "fp16": StateBytes(2, 2, 16, 2), "fp32": StateBytes(4, 4, 8, 4)}


class Stack(SimObject):
    """The software that trains a model. Its parameters are the keys of a stack's YAML file."""

    parameter_only = True

    launch_time = Param.Latency("0s", "Time in which the CPU launches one kernel", maximum="1s")
    elementwise_cost = Param.Float(
        1, "Time of element-wise work, over that of its bytes at the memory's bandwidth", minimum=0, maximum=1000
    )
    product_cost = Param.Float(
        1, "Time of its products of matrices, over that of today's libraries", minimum=0.01, maximum=1000
    )
    attention_cost = Param.Float(
        1, "Time of its flash attention, over that of the usual kernel", minimum=0.01, maximum=1000
    )
    weights = Param.Choice(["mixed", "fp32"])(
        "mixed", "Whether it keeps 16-bit weights beside the optimiser's, or keeps 32-bit ones and sends 16 bits"
    )
    tuned_attention = Param.Bool(True, "Whether its flash attention was written for the GPU, and not for an older one")
    fused_accumulation = Param.Bool(True, "Whether a product adds its result to the weights' gradients itself")
    backward_overlap = Param.Bool(True, "Whether a tensor group's messages overlap the products of the backward pass")
    sequence_parallel = Param.Bool(True, "Default of --sequence-parallel")
    tensor_overlap = Param.Bool(True, "Default of --tensor-overlap")
    data_overlap = Param.Bool(True, "Default of --data-overlap")
    pipeline_overlap = Param.Bool(True, "Default of --pipeline-overlap")
    scatter_gather = Param.Bool(False, "Default of --scatter-gather")

    def state_bytes(self, precision: str) -> StateBytes:
        """Returns the bytes of state under a precision. FP8 keeps those of BF16."""
        if self.weights == "fp32" and precision != "fp32":
            return _MIXED_STATE["fp32"]._replace(sent_gradients=2)
        return _MIXED_STATE["bf16" if precision == "fp8" else precision]


STACKS: Catalog[Stack] = Catalog("stack", Stack, {"ideal": "Stack"}, folder_of(__package__) / "presets")
DEFAULT_STACK = "megatron-core"  # For a GPT, or any other decoder.
EAGER_STACK = "pytorch"  # For the other models.


class StackName(str):
    """A stack's name or the path of its file, as the user gave it, with the stack that was found there."""

    stack: Stack


def _parse(value: object) -> StackName:
    """Loads the stack that a name or a path stands for."""
    if isinstance(value, StackName):
        return value
    name = StackName(Param.Path("A stack").parse(value))
    name.stack = STACKS.load_for_parameter(name)
    return name


StackParam = Declare(ValueType("NAME|FILE", _parse, str, is_path=True))
STACK_DESCRIPTION = f"Software that trains the model: {', '.join(STACKS.own_names())}, or a YAML file"
