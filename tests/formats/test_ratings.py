"""Files of ratings give the same ratings however they were saved, or one message with the line and the cause."""

import gzip

import pytest

from archsim.core.errors import InputError
from archsim.formats.ratings.matrix import UNKNOWN
from archsim.formats.ratings.reader import read_ratings
from archsim.io.notices import forget_notices

CLEAN = [("7", "31", 2.5), ("7", "1029", 3.0), ("12", "31", 4.0)]


@pytest.fixture
def read(tmp_path):
    def read(content, training=None):
        forget_notices()
        (tmp_path / "r").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ratings(tmp_path / "r", training)

    return read


def triples(ratings):
    rows = zip(ratings.user, ratings.item, ratings.value, strict=True)
    return [(ratings.user_ids[user], ratings.item_ids[item], value) for user, item, value in rows]


@pytest.mark.parametrize(
    "content",
    [
        "7 31 2.5\n7 1029 3\n12 31 4",
        "7\t31\t2.5\t881250949\n7\t\t1029\t3\t881250950\n12 31 4 881250951\n",
        "7::31::2.5::978300760\r7::1029::3::978300761\r12::31::4::978300762\r",
        "\ufeffuserId,movieId,rating,timestamp\r\n7,31,2.5,1\r\n7,1029,3.0,\r\n12,31,4.0,3\r\n,,,\r\n",
        "sep=;\nRatings of 2024;;\n\nUser-ID;ISBN;Book-Rating;\n7;31;2,5;\n7;1029;3;\n12;31;4;\n",
        ',Rating (1-5),title,item_id,user_id\n0,2.5,"Heat, the",31,7\n1,3,Up,1029,7\n2,4,"Heat, the",31,12\n',
        '"user" "item" "rating"\n"7" "31" 2.5\n"7" "1029" 3\n"12" "31" 4\n',
        '7, 31, "2,5"\n7, 1029, 3\n12, 31, 4\n',
        "7;31;2.5\n7;1,029;3\n12;31;4\n",
        "7;31;2,5\n7;1\u00a0029;3\n12;31;4\n",
        "# by numpy\n7.0000e+00 3.1000e+01 2.5000e+00\n7.0 1.0290e+03 3\n12 31.0 4\n",
        "7 31 2,5 2024-01-02 10:30\n7 1029 3 2024-01-02 10:31\n12 31 4 2024-01-02 10:32\n",
        "user,item,rating\n7,31,2.5\n\ufeffuser,item,rating\n7,1029,3\n12,31,4\n",
        gzip.compress("7\t31\t2.5\n7\t1029\t3\n12\t31\t4\n".encode("utf-16"), mtime=0),
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_a_file_as_people_save_it_gives_the_clean_ratings(read, capsys, content):
    assert triples(read(content)) == CLEAN
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "r: the file holds no ratings"),
        ("user,item,rating\n", "r: the file holds no ratings"),
        (b"1 2 3\0", "r: this is not a text file"),
        ("1 2\n", "r:1: expected a user, an item and a rating"),
        ("1,2,good\n1,3,4\n", "r:1: the rating 'good' is not a number"),
        ("1,2,3\n\n1,3,nan\n", "r:3: the rating 'nan' is not a number"),
        ("1,2,1e400\n", "r:1: the rating '1e400' is beyond the limit"),
        ("1;2;1,234\n", "r:1: the comma in the rating '1,234' may mark"),
        ("1,2,3\n1,3,3,5\n", "r:2: line 1 has 3 fields, and this line has 4"),
        ("1 2 3 881250949\n1 4 881250949\n", "r:2: line 1 has 4 fields, and this line has 3"),
        ("1\t2\t3\n1\t\t3\n", "r:2: the item is missing"),
        ("1,2,3\nNA,2,3\n", "r:2: the user is missing"),
        ("1,3.5,20\n", "r:1: the item '3.5' is a fraction"),
        ("1;1.000;3\n", "r:1: the point in the item '1.000' may mark"),
        ("1,9.78031E+12,3\n", "r:1: the item '9.78031E+12' has lost its last digits"),
        ("José,1,3\n".encode("latin-1"), "save the file as UTF-8"),
        ('1,2,3\n1,"two\nlines",3\n', "r:2: a quoted field does not end"),
        ("0,7,31,2.5\n1,7,1029,3\n", "r:1: the fourth column looks more like ratings"),
        ("0,7,31,2.5,881250949\n", "r:1: it is not clear which of these 5 columns"),
        ("movie,who,rating\n1,2,3\n", "r:1: it is not clear which column"),
        ("userId,movieId,timestamp\n1,2,881250949\n", "r:1: it is not clear which column"),
        ("user,item,rating,score\n1,2,3,4\n", "r:1: 'rating' and 'score' could each be the rating"),
        ("Film ratings 2024\n1 2 3\n1 3 4\n", "r:1: 'Film ratings 2024' may be a title"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 3\n", "r:1: this is a Matrix Market file"),
    ],
)
def test_a_bad_or_ambiguous_file_is_refused(read, content, message):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "count", "warning"),
    [
        ("Nutzer;Titel;Note\n1;2;3\n", 1, "r:1: 'Nutzer;Titel;Note' is taken for a header"),
        ("0,1,2\n1,2,3\n", 2, "r:1: '0,1,2' is taken for a rating"),
        ("1 2 3\n1 2 4\n", 2, "1 of the ratings repeat"),
    ],
)
def test_a_doubtful_file_is_read_with_a_warning(read, capsys, content, count, warning):
    assert len(read(content)) == count
    assert warning in capsys.readouterr().err


def test_a_test_file_is_numbered_as_its_training_file_is(read, capsys):
    training = read("ann heat 5\nbob up 3\n")
    test = read("item,user,rating\nheat,bob,1\nup,eve,2\nheat,ann,4\n", training)
    assert (test.user.tolist(), test.item.tolist()) == ([1, UNKNOWN, 0], [0, 1, 0])
    assert training.user_ids == ["ann", "bob"]
    assert "1 of the 3 test ratings have the user and item of a training rating" in capsys.readouterr().err
    with pytest.raises(InputError, match="no rating has both a user and an item of the training set"):
        read("heat ann 5\n", training)
