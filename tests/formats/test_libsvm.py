import bz2
import gzip
import lzma
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from archsim.core.errors import InputError
from archsim.formats import libsvm
from archsim.formats.libsvm import read_libsvm
from archsim.io import reading
from tests.helpers import shared_data

CLEAN = "1 0:0.5 3:-2 7:0.001\n-1 2:1\n1\n-1 1:4 7:25\n"
EXPECTED = ([1, -1, 1, -1], [0, 3, 4, 4, 6], [0, 3, 7, 2, 1, 7], [0.5, -2, 0.001, 1, 4, 25], 8)


def relabel(negative, positive):
    return re.sub(r"^-?1", lambda label: negative if label[0] == "-1" else positive, CLEAN, flags=re.MULTILINE)


FORMS = {
    "clean": CLEAN,
    "plus beside plain": "+" + CLEAN,
    "0 and 1": relabel("0", "1"),
    "1 and 2": relabel("1", "2"),
    "labels as floats": relabel("-1.0", "1e0"),
    "unsorted": CLEAN.replace("0:0.5 3:-2 7:0.001", "7:0.001 0:0.5 3:-2"),
    "qid": CLEAN.replace("1 ", "1 qid:3 "),
    "comments": "# 1 2:3, caf\xe9\n" + CLEAN.replace("\n", " # 9:9\n", 2).replace("25", "25#x"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \t\n\n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "spaces": " " + CLEAN.replace(" ", "   ").replace("\n", "  \n"),
    "no-break spaces and minus signs": CLEAN.replace(" ", "\xa0").replace("-", "\N{MINUS SIGN}"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "other numbers": CLEAN.replace("0.5", ".5").replace("0.001", "1E-3").replace(":4", ":+4.").replace("2:", "02:"),
    "explicit zeros": CLEAN.replace("2:1", "2:1 5:0 99:-0.0"),
    "Latin-1 comment": b"# caf\xe9\n" + CLEAN.encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("libsvm") / "data"

    def write_and_read(content, *labels):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_libsvm(path, *labels).samples

    return write_and_read


@pytest.mark.parametrize("chunk", [3, 2**20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_samples(read, monkeypatch, form, chunk):
    monkeypatch.setattr(reading, "CHUNK_BYTES", chunk)
    samples = read(FORMS[form])
    arrays = (samples.label, samples.start, samples.index, samples.value)
    assert (*(array.tolist() for array in arrays), samples.features) == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 1:1", "a third label, 2, after -1 and 1"),
        ("1 3:1 3:2", "index 3 is repeated"),
        ("1 3:0 1:1 3:2", "index 3 is repeated"),
        ("1 3:1 4", "index 4 has no value"),
        ("1 3: 4", "index 3 has no value"),
        ("1 3:nan", "not a finite number"),
        ("1 3:-inf", "not a finite number"),
        ("1 3:1e999", "not a finite number"),
        ("nan 3:1", "the label is 'nan'"),
        ("1 3:0,5", "decimal point"),
        ("1 3:1.2.3", "not a number"),
        ("1 3:0x10", "not a number"),
        ("1 3:1:2", "not a number"),
        ("1,0.5,0.25", "looks like CSV"),
        ("1;0.5;0.25", "looks like CSV"),
        ("1\t0.5\t0.25", "CSV file or a table"),
        ("3:1 4:1", "no label"),
        ("spam 4:1", "the label is 'spam'"),
        ("1 -3:1", "not a whole number from 0 up"),
        ("1 99999999999:1", "index 99999999999 is too large for memory"),
        ("1 18446744073709551617:1", "too large for memory"),
        ("\0\1\2", "not a text file"),
    ],
)
def test_a_bad_line_gets_file_line_and_cause(read, line, cause):
    with pytest.raises(InputError, match=rf"data:6: .*{re.escape(cause)}"):
        read(f"{CLEAN}# comment\n{line}\n{CLEAN}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no samples"),
        ("1 1:1\n1 2:1", "training needs two"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
        (lzma.compress(CLEAN.encode())[:20] + b"x" * 80, "damaged"),
        (b"PK\3\4", "zip archive"),
    ],
)
def test_a_bad_file_gets_its_cause(read, content, cause):
    with pytest.raises(InputError, match=f"data: .*{cause}"):
        read(content)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(libsvm, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(InputError, match="data:5: the line is longer than 1 MiB"):
        read(CLEAN + "1" * 2**22)


def test_a_test_file_takes_its_labels_meaning_from_the_training_file(read):
    assert read("1 1:1", (1, 2)).label.tolist() == [-1]
    assert read("1 1:1", (0, 1)).label.tolist() == [1]
    assert read("1 1:1\n-1 1:1", (1, 2)).label.tolist() == [1, -1]
    with pytest.raises(InputError, match="data:2: a third label, 3: the training file has 0 and 1"):
        read("1 1:1\n3 1:1", (0, 1))


@given(st.floats(allow_nan=False, allow_infinity=False).filter(bool), st.sampled_from(["r", ".6g", ".15g", ".25f"]))
def test_values_round_as_pythons_do(read, value, style):
    text = repr(value) if style == "r" else format(value, style)
    if 0 < abs(float(text)) < np.inf:
        assert read(f"1 1:{text}\n-1").value.tolist() == [float(text)]


@pytest.mark.parametrize(
    "name", ["heart_scale", "agaricus.train", "a9a.train.gz", "cocoa.train", "sofia.train", "news20-100rows.gz"]
)
def test_real_files_equal_scikit_learns_reading(name):
    path = shared_data(f"libsvm/{name}")
    ours = read_libsvm(path).samples
    matrix, labels = load_svmlight_file(str(path), zero_based=True)
    matrix.eliminate_zeros()
    assert ours.features == matrix.shape[1]
    assert np.array_equal(ours.label > 0, labels == labels.max())
    for mine, theirs in ((ours.start, matrix.indptr), (ours.index, matrix.indices), (ours.value, matrix.data)):
        assert np.array_equal(mine, theirs)
