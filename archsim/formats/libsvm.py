"""Reads LIBSVM files: `label index:value ...`, a sample a line."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.core.errors import InputError
from archsim.core.host import memory_bytes
from archsim.formats.libsvm_scanner import Scanner
from archsim.formats.samples import Samples
from archsim.io.notices import notify
from archsim.io.reading import text_chunks, whole_lines

MAX_LINE_BYTES = 2**26
MAX_FEATURES = 2**31 - 1
BYTES_PER_FEATURE = 64  # Of host memory, for the model and what training keeps beside it.
BYTES_PER_ENTRY = 48  # The same for a sample or a non-zero, with its copy in simulated memory.
_USUAL_LABELS = ((-1.0, 1.0), (0.0, 1.0), (1.0, 2.0))


class LibsvmFile(NamedTuple):
    samples: Samples
    labels: tuple[float, float]  # As the file spells -1 and +1.


def read_libsvm(path: str | Path, training_labels: tuple[float, float] | None = None) -> LibsvmFile:
    """Reads a training file or, given that file's labels, a test file. Indices are never shifted."""
    scanner = Scanner(path, MAX_FEATURES if training_labels else min(MAX_FEATURES, memory_bytes() // BYTES_PER_FEATURE))
    for lines in whole_lines(path, text_chunks(path), MAX_LINE_BYTES, lambda: scanner.line):
        scanner.scan(lines)
        if scanner.entries > memory_bytes() // BYTES_PER_ENTRY:
            raise InputError(path, scanner.line, "the samples up to here already exceed the host's memory")
    label, start, index, value = scanner.take()
    if not len(label):
        raise InputError(path, None, "the file holds no samples")
    labels = _label_pair(path, scanner.labels, training_labels)
    features = int(index.max()) + 1 if len(index) else 0
    return LibsvmFile(Samples(np.where(label == labels[1], 1.0, -1.0), start, index, value, features), labels)


def _label_pair(
    path: str | Path, first_lines: dict[float, int], training: tuple[float, float] | None
) -> tuple[float, float]:
    found = tuple(sorted(first_lines))
    if training is None:
        if len(found) == 1:
            raise InputError(path, None, f"every sample has the label {found[0]:g}, and training needs two")
        return found[0], found[1]
    if set(found) <= set(training):
        if found == (1.0,) and training == (1.0, 2.0):  # In the other conventions, 1 is the positive class.
            notify(
                f"every label in {path} is 1, which in the training file's labels, 1 and 2, is the negative class; "
                "if the two files spell their labels differently and +1 is meant, write 2"
            )
        return training
    # The test file may follow another convention, if it leaves no doubt which.
    fitting = [pair for pair in _USUAL_LABELS if set(found) <= set(pair)]
    if len(fitting) == 1 and training in _USUAL_LABELS:
        negative, positive = fitting[0]
        notify(
            f"{path} spells its labels differently from the training file: {negative:g} is taken for the "
            f"training file's {training[0]:g}, and {positive:g} for its {training[1]:g}"
        )
        return fitting[0]
    stranger = next(label for label in first_lines if label not in training)
    known = f"{training[0]:g} and {training[1]:g}"
    raise InputError(path, first_lines[stranger], f"a third label, {stranger:g}: the training file has {known}")
