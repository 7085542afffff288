"""Reads LIBSVM files, which have one sample per line: `label index:value index:value ...`."""

from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from archsim.core.errors import InputError
from archsim.core.host import memory_bytes
from archsim.formats.libsvm_scanner import Scanner
from archsim.formats.samples import Samples
from archsim.io.notices import notify
from archsim.io.reading import text_chunks, whole_lines

LabelPair: TypeAlias = tuple[float, float]  # How a file spells the negative class, and the positive class.

MAX_LINE_BYTES = 2**26
MAX_FEATURES = 2**31 - 1
BYTES_PER_FEATURE = 64  # Host memory for the model, and for what training keeps beside it.
BYTES_PER_ENTRY = 48  # Host memory for a sample or a non-zero, with its copy in simulated memory.
_USUAL_LABELS = ((-1.0, 1.0), (0.0, 1.0), (1.0, 2.0))


class LibsvmFile(NamedTuple):
    """The samples of a LIBSVM file, labelled -1 and +1, and the labels that the file itself gives those classes."""

    samples: Samples
    labels: LabelPair


def read_libsvm(path: str | Path, training_labels: LabelPair | None = None) -> LibsvmFile:
    """Reads a training file or, given that file's labels, a test file. Indices are never shifted."""
    max_features = MAX_FEATURES
    if training_labels is None:  # Only a training file's indices decide the size of the model.
        max_features = min(max_features, memory_bytes() // BYTES_PER_FEATURE)
    scanner = Scanner(path, max_features)
    for lines in whole_lines(path, text_chunks(path), MAX_LINE_BYTES, lambda: scanner.line):
        scanner.scan(lines)
        if scanner.entries > memory_bytes() // BYTES_PER_ENTRY:
            raise InputError(path, scanner.line, "the samples up to here already exceed the host's memory")
    label_as_written, start, index, value = scanner.take_samples()
    if len(label_as_written) == 0:
        raise InputError(path, None, "the file holds no samples")

    if training_labels is None:
        negative, positive = _labels_of_training_file(path, scanner.first_line_of_label)
    else:
        negative, positive = _labels_of_test_file(path, scanner.first_line_of_label, training_labels)
    label = np.where(label_as_written == positive, 1.0, -1.0)
    features = int(index.max()) + 1 if len(index) else 0
    return LibsvmFile(Samples(label, start, index, value, features), (negative, positive))


def _labels_of_training_file(path: str | Path, first_line_of_label: dict[float, int]) -> LabelPair:
    """Returns a training file's two labels, of which the lower is the negative class. Refuses a file with one."""
    found = sorted(first_line_of_label)
    if len(found) == 1:
        raise InputError(path, None, f"every sample has the label {found[0]:g}, and training needs two")
    return found[0], found[1]


def _labels_of_test_file(path: str | Path, first_line_of_label: dict[float, int], training: LabelPair) -> LabelPair:
    """Returns how a test file spells the two classes: as the training file does, or by another usual convention."""
    found = set(first_line_of_label)
    if found <= set(training):
        if found == {1.0} and training == (1.0, 2.0):  # In the other conventions, 1 is the positive class.
            notify(
                f"every label in {path} is 1, which in the training file's labels, 1 and 2, is the negative class; "
                "if the two files spell their labels differently and +1 is meant, write 2"
            )
        return training
    # The test file may follow another convention, if it leaves no doubt which.
    fitting = [pair for pair in _USUAL_LABELS if found <= set(pair)]
    if len(fitting) == 1 and training in _USUAL_LABELS:
        negative, positive = fitting[0]
        notify(
            f"{path} spells its labels differently from the training file: {negative:g} is taken for the "
            f"training file's {training[0]:g}, and {positive:g} for its {training[1]:g}"
        )
        return negative, positive
    third = next(label for label in first_line_of_label if label not in training)
    known = f"{training[0]:g} and {training[1]:g}"
    raise InputError(path, first_line_of_label[third], f"a third label, {third:g}: the training file has {known}")
