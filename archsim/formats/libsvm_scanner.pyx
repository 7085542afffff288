"""The inner loop of the LIBSVM reader."""

import re

import numpy as np

from archsim.core.errors import InputError, excerpt

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport strncmp


cdef extern from "Python.h":
    # Unlike strtod, it ignores the locale.
    double PyOS_string_to_double(const char* text, char** end, void* on_overflow) except? -1.0


cdef enum:
    MAX_MANTISSA_DIGITS = 19  # More could overflow 64 bits.
    DOUBLE_MANTISSA_BITS = 53
    MAX_QUOTED_DIGITS = 40    # Of an index, in a message.

cdef double[23] POWERS_OF_TEN = [float(10 ** exponent) for exponent in range(23)]  # All that a double holds exactly.

# Pasted text brings no-break spaces and minus signs, and `cat` puts byte-order marks in the middle of a file.
ASCII_REPLACEMENTS = {"\N{NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-", "\N{ZERO WIDTH NO-BREAK SPACE}": ""}


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline bint is_blank(char c) noexcept:
    return c == c' ' or c == c'\t'


cdef inline bint ends_word(char c) noexcept:
    return is_blank(c) or c == c'\n' or c == c'#'


cdef const char* read_number(const char* first, double* number) except? NULL:
    """Reads a finite decimal number that is a whole word. Returns its end, or NULL if there is none."""
    cdef bint has_sign = first[0] == c'-' or first[0] == c'+'
    cdef const char* at = first + 1 if has_sign else first
    cdef uint64_t mantissa = 0
    cdef int digits = 0
    cdef int decimals = 0
    cdef bint after_point = False
    cdef char* end
    while is_digit(at[0]) or (at[0] == c'.' and not after_point):
        if at[0] == c'.':
            after_point = True
        else:
            mantissa = mantissa * 10 + (at[0] - c'0')
            digits += 1
            if after_point:
                decimals += 1
        at += 1
    if digits == 0:
        return NULL
    if ends_word(at[0]) and digits <= MAX_MANTISSA_DIGITS and mantissa <= 1ULL << DOUBLE_MANTISSA_BITS:
        # Both operands are exact, so the one division rounds correctly (Clinger, 1990).
        number[0] = (-<double>mantissa if first[0] == c'-' else <double>mantissa) / POWERS_OF_TEN[decimals]
        return at
    number[0] = PyOS_string_to_double(first, &end, NULL)  # The slow path, for exponents and long mantissas.
    return end if ends_word(end[0]) and isfinite(number[0]) else NULL


cdef inline int64_t drop_zeros(int32_t* index, double* value, int64_t count) noexcept:
    """Moves a sample's non-zero features to the front of its arrays, and returns how many there are."""
    cdef int64_t k
    cdef int64_t kept = 0
    for k in range(count):
        if value[k] != 0:
            index[kept] = index[k]
            value[kept] = value[k]
            kept += 1
    return kept


cdef class Scanner:
    """Parses a LIBSVM file a piece at a time, and collects its samples. It refuses an index of `max_features` up."""

    cdef readonly int64_t line              # The number of the last line scanned.
    cdef readonly int64_t entries           # The number of samples and non-zeros so far.
    cdef readonly dict first_line_of_label  # Each label found so far, with the line where it first stood.
    cdef object path
    cdef int64_t max_features
    # Each of these has one array per call of `scan`.
    cdef list label_parts
    cdef list length_parts                  # The number of non-zeros of each sample.
    cdef list index_parts
    cdef list value_parts

    def __init__(self, path, int64_t max_features):
        self.path = path
        self.max_features = max_features
        self.first_line_of_label = {}
        self.label_parts = []
        self.length_parts = []
        self.index_parts = []
        self.value_parts = []

    def scan(self, bytes text not None):
        """Parses the next lines, in UTF-8, which must end in a newline. Raises InputError for a bad sample."""
        if not text.isascii():
            for character, replacement in ASCII_REPLACEMENTS.items():
                text = text.replace(character.encode(), replacement.encode())
        max_samples = text.count(b"\n")
        max_values = text.count(b":") + 1  # One spare, since a sample without features still points at the next.
        cdef double[::1] label = np.empty(max_samples)
        cdef int64_t[::1] length = np.empty(max_samples, np.int64)
        cdef int32_t[::1] index = np.empty(max_values, np.int32)
        cdef double[::1] value = np.empty(max_values)
        cdef const char* at = text
        cdef const char* end = at + len(text)
        cdef Py_ssize_t samples = 0
        cdef Py_ssize_t non_zeros = 0
        while at < end:
            self.line += 1
            while is_blank(at[0]):
                at += 1
            if not ends_word(at[0]):  # The line is neither blank nor a comment.
                at = self.scan_label(at, &label[samples])
                at = self.scan_features(at, &index[non_zeros], &value[non_zeros], &length[samples])
                non_zeros += length[samples]
                samples += 1
            while at[0] != c'\n':
                at += 1
            at += 1
        self.label_parts.append(label.base[:samples].copy())
        self.length_parts.append(length.base[:samples].copy())
        self.index_parts.append(index.base[:non_zeros].copy())
        self.value_parts.append(value.base[:non_zeros].copy())
        self.entries += samples + non_zeros

    def take_samples(self):
        """Returns the labels as written, the rows' starts, the indices and the values. It can be called once."""
        label = join_and_free(self.label_parts)
        length = join_and_free(self.length_parts)
        index = join_and_free(self.index_parts)
        value = join_and_free(self.value_parts)
        start = np.concatenate(([0], np.cumsum(length)))
        return label, start, index, value

    cdef const char* scan_label(self, const char* first, double* label) except NULL:
        """Reads a line's label, and returns its end. Refuses a file's third distinct label."""
        cdef const char* at = read_number(first, label)
        if at == NULL:
            self.refuse(first, explain_label)
        if label[0] not in self.first_line_of_label:
            if len(self.first_line_of_label) == 2:
                known = " and ".join([f"{other:g}" for other in sorted(self.first_line_of_label)])
                raise InputError(self.path, self.line, f"a third label, {label[0]:g}, after {known}")
            self.first_line_of_label[label[0]] = self.line
        return at

    cdef const char* scan_features(self, const char* at, int32_t* index, double* value, int64_t* length) except NULL:
        """Reads a line's index:value pairs, and returns their end.

        It stores the non-zero values in ascending order of index, and their number in `length`.
        """
        cdef const char* word
        cdef int64_t feature
        cdef int64_t count = 0
        cdef bint ascending = True
        while True:
            while is_blank(at[0]):
                at += 1
            if ends_word(at[0]):
                break
            word = at
            if at[0] == c'q' and strncmp(at, b"qid:", 4) == 0:  # A ranking task's query id, which is no feature.
                while not ends_word(at[0]):
                    at += 1
                continue
            feature = 0
            while is_digit(at[0]):
                feature = min(feature * 10 + (at[0] - c'0'), self.max_features)  # It saturates, and never overflows.
                at += 1
            if at == word or at[0] != c':':
                self.refuse(word, explain_feature)
            at = read_number(at + 1, value + count)
            if at == NULL:
                self.refuse(word, explain_feature)
            if feature == self.max_features:
                self.refuse(word, self.explain_large_index)
            index[count] = <int32_t>feature
            ascending = ascending and (count == 0 or index[count - 1] < feature)
            count += 1
        if not ascending:
            self.sort_by_index(index, value, count)
        length[0] = drop_zeros(index, value, count)
        return at

    cdef int sort_by_index(self, int32_t* index, double* value, int64_t count) except -1:
        """Sorts a sample's features in place, and refuses a repeated index."""
        cdef int64_t k
        pairs = sorted([(index[k], value[k]) for k in range(count)])
        for k in range(count):
            index[k], value[k] = pairs[k]
            if k > 0 and index[k] == index[k - 1]:
                raise InputError(self.path, self.line, f"index {index[k]} is repeated")
        return 0

    cdef int refuse(self, const char* word, explain) except -1:
        """Raises InputError for the word that starts here. `explain` turns the word's text into the cause."""
        cdef const char* end = word
        while not ends_word(end[0]):
            end += 1
        raise InputError(self.path, self.line, explain(word[:end - word].decode(errors="replace")))

    def explain_large_index(self, word):
        """Returns the message for an index:value whose index is beyond the largest model."""
        index = excerpt(word.partition(":")[0]).strip("'")
        return f"index {index} is too large for memory: a model on this host has {self.max_features:,} at most"


def join_and_free(list parts):
    """Concatenates arrays and empties their list, so that a large data set is never held twice."""
    joined = np.concatenate(parts)
    parts.clear()
    return joined


def explain_number(what, word):
    """Returns why a word is not a number. `what` names the word's role, such as "the label"."""
    if re.fullmatch(r"[+-]?(nan|inf|infinity|[\d.]+e\+?\d+)", word, re.IGNORECASE):
        return f"{what} is {excerpt(word)}, which is not a finite number"
    if re.fullmatch(r"[+-]?\d+,\d+", word):
        return f"{what} is {excerpt(word)}; write a decimal point, not a comma"
    return f"{what} is {excerpt(word)}, which is not a number"


def explain_label(word):
    """Returns why the first word of a line is not a label."""
    if "\0" in word or "\N{REPLACEMENT CHARACTER}" in word:
        return "this is not a text file in UTF-8, or in UTF-16 with a byte-order mark"
    if "," in word or ";" in word:
        return f"{excerpt(word)} looks like CSV, or a list of labels; a line is 'label index:value ...'"
    if ":" in word:
        return f"the line starts with {excerpt(word)}, so it has no label"
    return explain_number("the label", word)


def explain_feature(word):
    """Returns why a word is not an index:value."""
    index, colon, value = word.partition(":")
    if not (index.isascii() and index.isdigit()):
        if colon:
            return f"the index in {excerpt(word)} is not a whole number from 0 up"
        return f"expected index:value, not {excerpt(word)}; is this a CSV file or a table?"
    if not value:
        return f"index {index[:MAX_QUOTED_DIGITS]} has no value; a feature is index:value, without spaces"
    return explain_number(f"the value of index {index[:MAX_QUOTED_DIGITS]}", value)
