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


cdef double[23] POWERS_OF_TEN = [float(10 ** exponent) for exponent in range(23)]


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline bint is_blank(char c) noexcept:
    return c == c' ' or c == c'\t'


cdef inline bint ends_word(char c) noexcept:
    return is_blank(c) or c == c'\n' or c == c'#'


cdef const char* read_number(const char* first, double* number) except? NULL:
    """Reads a finite decimal number that is a whole word. Returns its end, or NULL if there is none."""
    cdef const char* at = first + (first[0] == c'-' or first[0] == c'+')
    cdef uint64_t mantissa = 0
    cdef int digits = 0, decimals = 0
    cdef bint point = False
    cdef char* end
    while is_digit(at[0]) or (at[0] == c'.' and not point):
        if at[0] == c'.':
            point = True
        else:
            mantissa = mantissa * 10 + (at[0] - c'0')
            digits += 1
            decimals += point
        at += 1
    if digits == 0:
        return NULL
    if ends_word(at[0]) and digits <= 19 and mantissa <= 1ULL << 53:
        # Both operands are exact, so the one division rounds correctly (Clinger, 1990).
        number[0] = (-<double>mantissa if first[0] == c'-' else <double>mantissa) / POWERS_OF_TEN[decimals]
        return at
    number[0] = PyOS_string_to_double(first, &end, NULL)
    return end if ends_word(end[0]) and isfinite(number[0]) else NULL


cdef class Scanner:
    cdef readonly int64_t line     # The last one scanned.
    cdef readonly int64_t entries  # Samples and non-zeros so far.
    cdef readonly dict labels      # Each label, and the line where it first stood.
    cdef object path
    cdef int64_t max_features
    cdef list parts                # For each text scanned: labels, row lengths, indices and values.

    def __init__(self, path, int64_t max_features):
        self.path = path
        self.max_features = max_features
        self.labels = {}
        self.parts = [[], [], [], []]

    def scan(self, bytes text not None):
        """Scans whole lines of UTF-8."""
        if not text.isascii():  # Pasted text brings no-break spaces and minus signs; `cat` brings marks.
            text = text.replace(b"\xc2\xa0", b" ").replace(b"\xe2\x88\x92", b"-").replace(b"\xef\xbb\xbf", b"")
        lines, colons = text.count(b"\n"), text.count(b":")
        arrays = np.empty(lines), np.empty(lines, np.int64), np.empty(colons + 1, np.int32), np.empty(colons + 1)
        cdef double[::1] label = arrays[0]
        cdef int64_t[::1] length = arrays[1]
        cdef int32_t[::1] index = arrays[2]
        cdef double[::1] value = arrays[3]
        cdef const char* at = text
        cdef const char* end = at + len(text)
        cdef Py_ssize_t rows = 0, stored = 0
        while at < end:
            self.line += 1
            while is_blank(at[0]):
                at += 1
            if not ends_word(at[0]):
                at = self.scan_label(at, &label[rows])
                at = self.scan_features(at, &index[stored], &value[stored], &length[rows])
                stored += length[rows]
                rows += 1
            while at[0] != c'\n':
                at += 1
            at += 1
        for part, array, count in zip(self.parts, arrays, (rows, rows, stored, stored)):
            part.append(array[:count].copy())
        self.entries += rows + stored

    def take(self):
        """The labels as written, the rows' starts, the indices and the values."""
        label, length, index, value = [np.concatenate(self.parts.pop(0)) for _ in range(4)]
        return label, np.concatenate(([0], np.cumsum(length))), index, value

    cdef const char* scan_label(self, const char* first, double* label) except NULL:
        cdef const char* at = read_number(first, label)
        if at == NULL:
            self.refuse(first, explain_label)
        if label[0] not in self.labels:
            if len(self.labels) == 2:
                known = " and ".join([f"{other:g}" for other in sorted(self.labels)])
                raise InputError(self.path, self.line, f"a third label, {label[0]:g}, after {known}")
            self.labels[label[0]] = self.line
        return at

    cdef const char* scan_features(self, const char* at, int32_t* index, double* value, int64_t* length) except NULL:
        cdef const char* word
        cdef int64_t feature, k, count = 0
        cdef bint ascending = True
        while True:
            while is_blank(at[0]):
                at += 1
            if ends_word(at[0]):
                break
            word = at
            if at[0] == c'q' and strncmp(at, b"qid:", 4) == 0:
                while not ends_word(at[0]):
                    at += 1
                continue
            feature = 0
            while is_digit(at[0]):
                feature = min(feature * 10 + (at[0] - c'0'), self.max_features)
                at += 1
            at = read_number(at + 1, value + count) if at > word and at[0] == c':' else NULL
            if at == NULL:
                self.refuse(word, explain_feature)
            if feature == self.max_features:
                self.refuse(word, self.explain_size)
            index[count] = <int32_t>feature
            ascending = ascending and (count == 0 or index[count - 1] < feature)
            count += 1
        if not ascending:
            self.sort(index, value, count)
        length[0] = 0
        for k in range(count):
            index[length[0]], value[length[0]] = index[k], value[k]
            length[0] += value[k] != 0
        return at

    cdef int sort(self, int32_t* index, double* value, int64_t count) except -1:
        cdef int64_t k
        pairs = sorted([(index[k], value[k]) for k in range(count)])
        for k in range(count):
            index[k], value[k] = pairs[k]
            if k and index[k] == index[k - 1]:
                raise InputError(self.path, self.line, f"index {index[k]} is repeated")
        return 0

    cdef int refuse(self, const char* word, explain) except -1:
        cdef const char* end = word
        while not ends_word(end[0]):
            end += 1
        raise InputError(self.path, self.line, explain(word[:end - word].decode(errors="replace")))

    def explain_size(self, word):
        index = excerpt(word.partition(":")[0]).strip("'")
        return f"index {index} is too large for memory: a model on this host has {self.max_features:,} at most"


def explain_number(what, word):
    if re.fullmatch(r"[+-]?(nan|inf|infinity|[\d.]+e\+?\d+)", word, re.IGNORECASE):
        return f"{what} is {excerpt(word)}, which is not a finite number"
    if re.fullmatch(r"[+-]?\d+,\d+", word):
        return f"{what} is {excerpt(word)}; write a decimal point, not a comma"
    return f"{what} is {excerpt(word)}, which is not a number"


def explain_label(word):
    if "\0" in word or "\ufffd" in word:
        return "this is not a text file in UTF-8, or in UTF-16 with a byte-order mark"
    if "," in word or ";" in word:
        return f"{excerpt(word)} looks like CSV, or a list of labels; a line is 'label index:value ...'"
    if ":" in word:
        return f"the line starts with {excerpt(word)}, so it has no label"
    return explain_number("the label", word)


def explain_feature(word):
    index, colon, value = word.partition(":")
    if not (index.isascii() and index.isdigit()):
        if colon:
            return f"the index in {excerpt(word)} is not a whole number from 0 up"
        return f"expected index:value, not {excerpt(word)}; is this a CSV file or a table?"
    if not value:
        return f"index {index[:40]} has no value; a feature is index:value, without spaces"
    return explain_number(f"the value of index {index[:40]}", value)
