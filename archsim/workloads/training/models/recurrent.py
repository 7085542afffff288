"""GNMT (Wu et al., "Google's Neural Machine Translation System", 2016), at the size that PipeDream profiled."""

from archsim.workloads.training.models.shapes import Network

VOCABULARY = 32_320
HIDDEN = 1024
TOKENS = 50  # Of a source sentence, and of its translation.
DEPTH = 4  # LSTM layers of the encoder, and of the decoder.
LSTM_GATES = 4


def gnmt() -> Network:
    """Returns GNMT: an encoder and a decoder of LSTM layers, joined by attention, and a classifier."""
    net = Network()
    source = net.embedding("encoder.embedding", TOKENS, HIDDEN, parameters=VOCABULARY * HIDDEN)
    first_encoder_layer = _add_lstm(net, "encoder.lstm1", source, directions=2)
    encoded = _add_upper_layers(net, "encoder", first_encoder_layer)
    target = net.embedding("decoder.embedding", TOKENS, HIDDEN, parameters=VOCABULARY * HIDDEN)
    first_decoder_layer = _add_lstm(net, "decoder.lstm1", target)
    context = _add_attention(net, keys=encoded, queries=first_decoder_layer)
    decoded = _add_upper_layers(net, "decoder", first_decoder_layer, context)
    net.linear("classifier", decoded, VOCABULARY, TOKENS)
    return net


def _add_attention(net: Network, keys: int, queries: int) -> int:
    """Adds additive attention, which projects the queries and the keys, and forms a vector for each pair of them."""
    pair_values = TOKENS**2 * HIDDEN
    return net.add(
        "attention",
        (keys, queries),
        output=TOKENS * HIDDEN,
        parameters=2 * HIDDEN**2 + HIDDEN,
        multiply_adds=2 * TOKENS * HIDDEN**2 + 2 * pair_values,
        also_touched=2 * pair_values,
    )


def _add_upper_layers(net: Network, name: str, first_layer: int, *context: int) -> int:
    """Adds the LSTM layers above the first, each of which also reads `context`. Residual sums start at the third."""
    last = _add_lstm(net, f"{name}.lstm2", first_layer, *context)
    for number in range(3, DEPTH + 1):
        lstm = _add_lstm(net, f"{name}.lstm{number}", last, *context)
        last = net.elementwise(f"{name}.add{number}", last, lstm)
    return last


def _add_lstm(net: Network, name: str, *inputs: int, directions: int = 1) -> int:
    """Adds an LSTM layer over its concatenated inputs. Each gate has two biases, as in PyTorch."""
    input_width = sum(net.shapes[position].output for position in inputs) // TOKENS
    gate_values = LSTM_GATES * HIDDEN * directions  # Per token.
    weights = gate_values * (input_width + HIDDEN)
    return net.add(
        name,
        inputs,
        output=TOKENS * HIDDEN * directions,
        parameters=weights + 2 * gate_values,
        multiply_adds=TOKENS * weights,
        also_touched=2 * TOKENS * gate_values,
        weight_reads=TOKENS,  # Every step in time reads the weights again.
    )
