"""Convolutional networks for ImageNet, layer for layer as torchvision builds them."""

from archsim.workloads.training.models.shapes import Network

IMAGE_SIDE = 224
COLOURS = 3
CLASSES = 1000
# For each group of layers: the channels, and how many convolutions (VGG) or bottleneck blocks (ResNet) it has.
VGG16_GROUPS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
RESNET50_GROUPS = ((64, 3), (128, 4), (256, 6), (512, 3))
BOTTLENECK_EXPANSION = 4


class _ImageNetwork(Network):
    """A network whose layers' outputs are squares of `side` x `side` values in each channel."""

    def convolution(
        self, name: str, source: int | None, in_channels: int, out_channels: int, side: int, kernel: int, bias: bool
    ) -> int:
        """Adds a convolution with a square kernel, whose output has this `side`. With no source it reads the image."""
        weights = in_channels * out_channels * kernel**2
        reads_image = source is None
        return self.add(
            name,
            () if source is None else (source,),
            output=out_channels * side**2,
            parameters=weights + (out_channels if bias else 0),
            multiply_adds=weights * side**2,
            also_touched=COLOURS * IMAGE_SIDE**2 if reads_image else 0,
        )

    def normalised_convolution(
        self, name: str, source: int | None, in_channels: int, out_channels: int, side: int, kernel: int
    ) -> int:
        """Adds a convolution and its batch normalisation, and returns the normalisation."""
        convolution = self.convolution(f"{name}.conv", source, in_channels, out_channels, side, kernel, bias=False)
        return self.elementwise(f"{name}.norm", convolution, parameters=2 * out_channels)


def vgg16() -> Network:
    """Returns VGG-16 (Simonyan and Zisserman, "Very Deep Convolutional Networks", 2015, table 1, column D)."""
    net = _ImageNetwork()
    source: int | None = None
    channels = COLOURS
    side = IMAGE_SIDE
    for group, (width, convolutions) in enumerate(VGG16_GROUPS, 1):
        for number in range(1, convolutions + 1):
            last = net.convolution(f"conv{group}_{number}", source, channels, width, side, kernel=3, bias=True)
            source = last = net.elementwise(f"relu{group}_{number}", last)
            channels = width
        side //= 2
        source = last = net.add(f"pool{group}", (last,), output=channels * side**2)
    for number in (6, 7):
        last = net.linear(f"fc{number}", last, width=4096)
        last = net.elementwise(f"relu{number}", last)
    net.linear("fc8", last, CLASSES)
    return net


def resnet50() -> Network:
    """Returns ResNet-50 (He et al., "Deep Residual Learning", 2016, table 1), in torchvision's version 1.5.

    That version halves the image in a block's 3 x 3 convolution, and not in the 1 x 1 convolution before it.
    """
    net = _ImageNetwork()
    channels = 64
    last = net.normalised_convolution("stem", None, COLOURS, channels, IMAGE_SIDE // 2, kernel=7)
    last = net.elementwise("stem.relu", last)
    side = IMAGE_SIDE // 4
    last = net.add("stem.pool", (last,), output=channels * side**2)
    for group, (width, blocks) in enumerate(RESNET50_GROUPS, 2):  # The paper counts the stem as group 1.
        for number in range(1, blocks + 1):
            halves_image = number == 1 and group > 2
            out_side = side // 2 if halves_image else side
            last = _add_bottleneck(net, f"block{group}_{number}", last, channels, width, side, out_side)
            channels = BOTTLENECK_EXPANSION * width
            side = out_side
    last = net.add("pool", (last,), output=channels)
    net.linear("fc", last, CLASSES)
    return net


def _add_bottleneck(
    net: _ImageNetwork, name: str, source: int, in_channels: int, width: int, in_side: int, out_side: int
) -> int:
    """Adds ResNet's block of three convolutions, which narrow to `width` channels and widen again, and its shortcut."""
    out_channels = BOTTLENECK_EXPANSION * width
    last = net.normalised_convolution(f"{name}a", source, in_channels, width, in_side, kernel=1)
    last = net.elementwise(f"{name}a.relu", last)
    last = net.normalised_convolution(f"{name}b", last, width, width, out_side, kernel=3)
    last = net.elementwise(f"{name}b.relu", last)
    last = net.normalised_convolution(f"{name}c", last, width, out_channels, out_side, kernel=1)
    shortcut = source
    if in_channels != out_channels:  # In a group's first block, the shortcut must change its shape too.
        shortcut = net.normalised_convolution(f"{name}.shortcut", source, in_channels, out_channels, out_side, kernel=1)
    last = net.elementwise(f"{name}.add", last, shortcut)
    return net.elementwise(f"{name}.relu", last)
