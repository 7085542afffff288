"""A network as counts of values and of multiplications, which hold on any device and for any batch."""

from typing import NamedTuple


class Shape(NamedTuple):
    """The counts that describe one layer."""

    name: str
    inputs: tuple[int, ...]  # The positions of the layers whose outputs this one reads.
    output: int  # Values for one sample.
    parameters: int
    multiply_adds: int  # Of one sample's forward pass, in matrix products and convolutions only.
    touched: int  # Values that one sample's forward pass reads and writes, without the weights.
    weight_reads: int  # How often a batch's forward pass reads all the weights.
    kept: int  # Values that the layer makes on the way for one sample, and keeps for the backward pass.


class Network:
    """Layers in the order in which they run. Each method adds a layer and returns its position."""

    def __init__(self) -> None:
        self.shapes: list[Shape] = []

    def add(
        self,
        name: str,
        inputs: tuple[int, ...],
        *,
        output: int,
        parameters: int = 0,
        multiply_adds: int = 0,
        also_touched: int = 0,
        weight_reads: int = 1,
        kept: int = 0,
    ) -> int:
        """Adds any layer, given the counts that `Shape` describes.

        A sample reads the layer's inputs, writes its output, and writes and reads what it keeps. `also_touched` counts
        any further values that the sample reads or writes.
        """
        input_values = sum(self.shapes[position].output for position in inputs)
        touched = input_values + output + also_touched + 2 * kept
        self.shapes.append(
            Shape(name, tuple(sorted(inputs)), output, parameters, multiply_adds, touched, weight_reads, kept)
        )
        return len(self.shapes) - 1

    def elementwise(self, name: str, *inputs: int, parameters: int = 0) -> int:
        """Adds a layer whose output is as large as its first input, such as a ReLU, a norm or a residual sum."""
        return self.add(name, inputs, output=self.shapes[inputs[0]].output, parameters=parameters)

    def linear(self, name: str, source: int, width: int, tokens: int = 1) -> int:
        """Adds a fully connected layer with biases, which maps each of a sample's tokens to `width` values."""
        input_width = self.shapes[source].output // tokens
        weights = input_width * width
        return self.add(
            name, (source,), output=tokens * width, parameters=weights + width, multiply_adds=tokens * weights
        )

    def embedding(self, name: str, tokens: int, width: int, parameters: int, tables: int = 1) -> int:
        """Adds a layer that looks up, for each token, a row of `width` values in each table, and reads no other row."""
        looked_up = tables * tokens * width
        return self.add(name, (), output=tokens * width, parameters=parameters, also_touched=looked_up, weight_reads=0)


def mlp(depth: int = 8, width: int = 128) -> Network:
    """Returns a chain of equal fully connected layers without biases, for checks against closed forms."""
    net = Network()
    weights = width**2
    # The first layer reads the sample, which is no layer's output.
    last = net.add("fc1", (), output=width, parameters=weights, multiply_adds=weights, also_touched=width)
    for number in range(2, depth + 1):
        last = net.add(f"fc{number}", (last,), output=width, parameters=weights, multiply_adds=weights)
    return net
