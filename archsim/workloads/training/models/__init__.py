"""Well-known networks, timed from their layers' shapes on a device's roofline."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.formats.profile import Layer, Profile
from archsim.workloads.training.models.recurrent import gnmt
from archsim.workloads.training.models.shapes import Network, mlp
from archsim.workloads.training.models.transformers import bert, gpt
from archsim.workloads.training.models.vision import resnet50, vgg16

BACKWARD_COST = 2  # A backward pass, in forward passes: a gradient for the inputs, and one for the weights.
UPDATE_PASSES = 3  # Plain SGD reads a weight and its gradient, and writes the weight.


class Model(NamedTuple):
    """An entry of the catalogue of built-in models."""

    description: str
    batch: int  # The usual samples per minibatch on one GPU.
    network: Callable[[], Network]


MODELS: Mapping[str, Model] = {
    "vgg16": Model("VGG-16 on images of 224 x 224", 64, vgg16),
    "resnet50": Model("ResNet-50 on images of 224 x 224", 128, resnet50),
    "gnmt": Model("GNMT with 4 + 4 LSTM layers, on 50 tokens", 64, gnmt),
    "bert": Model("BERT-base on 512 tokens", 32, partial(bert, depth=12, hidden=768, heads=12)),
    "bert-large": Model("BERT-large on 512 tokens", 16, partial(bert, depth=24, hidden=1024, heads=16)),
    "gpt": Model("GPT-2 (124 M) on 1,024 tokens", 8, partial(gpt, depth=12, hidden=768, heads=12, tokens=1024)),
    "gpt2-xl": Model("GPT-2 (1.5 B) on 1,024 tokens", 4, partial(gpt, depth=48, hidden=1600, heads=25, tokens=1024)),
    "gpt3": Model("GPT-3 (175 B) on 2,048 tokens", 1, partial(gpt, depth=96, hidden=12288, heads=96, tokens=2048)),
    "mlp": Model("8 equal fully connected layers of 128 x 128", 8, mlp),
}


def build_profile(name: str, batch: int | None, value_bytes: int, flop_rate: float, memory_bandwidth: float) -> Profile:
    """Returns the times and sizes of a built-in model's layers on a device with these rates.

    A `batch` of None is the model's usual one. A forward pass takes the longer of its arithmetic and its traffic to the
    device's memory.
    """
    if name not in MODELS:
        raise ConfigError(f"unknown model {excerpt(name)}{suggestion(name, MODELS)}")
    samples = MODELS[name].batch if batch is None else batch
    for what, value in (
        ("batch", samples),
        ("size of a value", value_bytes),
        ("flop rate", flop_rate),
        ("memory bandwidth", memory_bandwidth),
    ):
        if not value > 0:
            raise ConfigError(f"a model's {what} must be positive, not {value}")
    layers = []
    for shape in MODELS[name].network().shapes:
        flops = 2.0 * samples * shape.multiply_adds
        traffic_bytes = (samples * shape.touched + shape.weight_reads * shape.parameters) * value_bytes
        forward_seconds = max(flops / flop_rate, traffic_bytes / memory_bandwidth)
        parameter_bytes = shape.parameters * value_bytes
        layers.append(
            Layer(
                name=shape.name,
                forward=forward_seconds,
                backward=BACKWARD_COST * forward_seconds,
                activation=samples * shape.output * value_bytes,
                parameters=parameter_bytes,
                inputs=shape.inputs,
                update=UPDATE_PASSES * parameter_bytes / memory_bandwidth,
                flops=flops,
                kept=samples * shape.kept * value_bytes,
            )
        )
    return Profile(name, tuple(layers), samples)
