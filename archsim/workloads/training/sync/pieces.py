"""Splits a model's gradients into the pieces in which they are exchanged.

The backward pass makes the last block's gradients first, so the pieces run from the last block to the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from archsim.cluster.graph.buffers import words_in
from archsim.workloads.training.passes import Block


class Piece(NamedTuple):
    """Gradients that are ready together."""

    block: int  # The block whose backward pass completes the piece.
    offset: int  # Bytes of the earlier pieces.
    size: int  # Bytes.
    rounds: int = 1  # In each round, every server gets one partition of its share.

    @property
    def first_word(self) -> int:
        """The position of the piece in the buffer of all gradients."""
        return int(words_in(self.offset))

    @property
    def words(self) -> int:
        """The length of the piece in that buffer. A word that two pieces share counts for the earlier one."""
        return int(words_in(self.offset + self.size)) - self.first_word


def split_into_buckets(blocks: Sequence[Block], bucket_size: int) -> list[Piece]:
    """Gathers whole blocks' gradients into pieces of at least `bucket_size` bytes. The last piece may be smaller."""
    pieces = []
    offset = 0
    size = 0
    for number in reversed(range(len(blocks))):
        size += blocks[number].parameters
        if size >= bucket_size or number == 0:
            pieces.append(Piece(number, offset, size))
            offset += size
            size = 0
    return pieces


def split_into_rounds(blocks: Sequence[Block], rounds: int) -> list[Piece]:
    """Splits all gradients into equal rounds, and returns a piece for the rounds that each block completes.

    For example, take blocks of 30, 10 and 60 bytes, and 4 rounds of 25. Block 2 completes two rounds, block 1 none,
    and block 0 the other two.
    """
    total_bytes = sum(block.parameters for block in blocks)
    pieces = []
    bytes_made = 0
    rounds_taken = 0
    for number in reversed(range(len(blocks))):
        bytes_made += blocks[number].parameters
        rounds_complete = bytes_made * rounds // total_bytes
        if rounds_complete > rounds_taken:
            start = total_bytes * rounds_taken // rounds
            end = total_bytes * rounds_complete // rounds
            pieces.append(Piece(number, offset=start, size=end - start, rounds=rounds_complete - rounds_taken))
            rounds_taken = rounds_complete
    return pieces
