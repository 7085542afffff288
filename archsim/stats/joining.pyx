"""Joins labels and values into the lines of a file. Python's own strings take four times as long over that."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.string cimport memcpy, memset


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    const char* PyUnicode_AsUTF8(object text) except NULL


cdef class _Text:
    """UTF-8 that grows at its end. A character that has no encoding is written as its escape sequence."""

    cdef bytearray data
    cdef Py_ssize_t length  # The rest of `data` is spare room.

    def __cinit__(self):
        self.data = bytearray()

    cdef char* extend(self, Py_ssize_t count) except NULL:
        """Makes the text `count` bytes longer, and returns where those begin."""
        self.length += count
        if self.length > len(self.data):
            PyByteArray_Resize(self.data, 2 * self.length)
        return PyByteArray_AS_STRING(self.data) + self.length - count

    cdef int add(self, object text) except -1:
        cdef bytes encoded
        if not isinstance(text, str):
            raise TypeError(f"{text!r} is not a string")
        if PyUnicode_IS_ASCII(text):
            memcpy(self.extend(len(<str>text)), PyUnicode_AsUTF8(text), len(<str>text))
        else:
            encoded = text.encode("utf-8", "backslashreplace")
            memcpy(self.extend(len(encoded)), <const char*>encoded, len(encoded))
        return 0

    cdef int add_spaces(self, Py_ssize_t count) except -1:
        if count > 0:
            memset(self.extend(count), ord(" "), count)
        return 0


def join_lines(prefix, labels, Py_ssize_t width, values, ending_of):
    """Returns in UTF-8, for each label: the prefix, the label padded to `width`, and the ending of its value.

    Most links have the same value as many others, so `ending_of` is called only once for each distinct value.
    """
    cdef _Text text = _Text()
    cdef list value_list = list(values)
    cdef dict endings_by_type = {}  # 1 and 1.0 are equal, but may be shown differently.
    cdef dict endings = None
    cdef Py_ssize_t position
    if len(labels) != len(value_list):
        raise ValueError(f"there are {len(labels)} labels for {len(value_list)} values")
    value_type = None
    for position, label in enumerate(labels):
        value = value_list[position]
        if type(value) is not value_type:
            value_type = type(value)
            endings = endings_by_type.setdefault(value_type, {})
        ending = endings.get(value)
        if ending is None:
            ending = endings[value] = ending_of(value)
        text.add(prefix)
        text.add(label)
        text.add_spaces(width - len(label))
        text.add(ending)
    PyByteArray_Resize(text.data, text.length)
    return text.data
