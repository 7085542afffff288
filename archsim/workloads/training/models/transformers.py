"""Transformers as chains of attention and MLP layers, each with its own normalisation and residual sum."""

from archsim.workloads.training.models.shapes import Network

BERT_VOCABULARY = 30_522
BERT_TOKENS = 512
BERT_SEGMENTS = 2
GPT_VOCABULARY = 50_257


def bert(depth: int, hidden: int, heads: int) -> Network:
    """Returns BERT's encoder and its pooler, without the heads for pre-training (Devlin et al., 2019)."""
    net = Network()
    table_rows = BERT_VOCABULARY + BERT_TOKENS + BERT_SEGMENTS  # Of the tables of words, positions and segments.
    norm_parameters = 2 * hidden
    last = net.embedding("embedding", BERT_TOKENS, hidden, parameters=table_rows * hidden + norm_parameters, tables=3)
    last = _add_blocks(net, last, depth, hidden, heads, BERT_TOKENS)
    net.add("pooler", (last,), output=hidden, parameters=hidden**2 + hidden, multiply_adds=hidden**2)
    return net


def gpt(depth: int, hidden: int, heads: int, tokens: int) -> Network:
    """Returns GPT-2 (Radford et al., 2019) or, with the sizes in table 2.1 of Brown et al. (2020), GPT-3."""
    net = Network()
    last = net.embedding("embedding", tokens, hidden, parameters=(GPT_VOCABULARY + tokens) * hidden, tables=2)
    last = _add_blocks(net, last, depth, hidden, heads, tokens)
    # The head multiplies by the embedding's table, so only the last normalisation's parameters are its own.
    logits = tokens * GPT_VOCABULARY
    net.add("head", (last,), output=logits, parameters=2 * hidden, multiply_adds=logits * hidden)
    return net


def _add_blocks(net: Network, last: int, depth: int, hidden: int, heads: int, tokens: int) -> int:
    """Adds `depth` pairs of an attention layer and an MLP after the layer `last`, and returns the final MLP."""
    values = tokens * hidden
    for number in range(1, depth + 1):
        attention = net.add(
            f"block{number}.attention",
            (last,),
            output=values,
            parameters=4 * hidden**2 + 6 * hidden,  # Four projections with their biases, and a norm.
            multiply_adds=4 * values * hidden + 2 * values * tokens,  # The projections; the scores and their use.
            kept=4 * values + heads * tokens**2,  # Queries, keys, values and their mix; the scores.
        )
        last = net.add(
            f"block{number}.mlp",
            (attention,),
            output=values,
            parameters=8 * hidden**2 + 7 * hidden,  # To four times the width and back, with biases, and a norm.
            multiply_adds=8 * values * hidden,
            kept=4 * values,
        )
    return last
