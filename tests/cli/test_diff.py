import itertools
import re
from pathlib import Path

import pytest

from archsim.stats import read_stats
from archsim.stats.diff import differences
from archsim.stats.writer import BEGIN, END
from tests.helpers import shared_data


def write(name, *dumps):
    Path(name).write_text("".join(f"\n{BEGIN}\n{dump}\n\n{END}\n" for dump in dumps))
    return name


def test_host_lines_and_nan_do_not_differ(cli):
    a, b = write("a", "hostSeconds 1 # x\nrate nan # y"), write("b", "hostSeconds 2\nrate nan")
    assert cli("diff", a, b) == (0, "no differences\n", "")


def test_the_headline_statistics_come_first_and_a_great_change_is_a_factor(cli):
    a, b = write("a", "other 2\nsimSeconds 100"), write("b", "other 300\nsimSeconds 101")
    headline, gap, other, _ = cli("diff", a, b).out.splitlines()
    assert (headline.split()[0], gap, other.split()[-2:]) == ("simSeconds", "", ["150", "times"])


def test_changes_come_largest_first_and_apart_from_added_and_removed(cli):
    a, b = write("a", "small 100\nlarge 10\ngone 1"), write("b", "small 101\nlarge 5\nnew 1")
    status, out, _ = cli("diff", a, b)
    assert status == 1
    assert [(line.split()[0], line.split()[-1]) for line in out.splitlines()[:-1]] == [
        ("large", "-50%"),
        ("small", "+1%"),
        ("gone", "removed"),
        ("new", "added"),
    ]
    assert cli("diff", a, b, "--rtol", "0.02", "--ignore", "gone", "--ignore", "ne*").out.startswith("large")
    assert cli("diff", a, b, "--rtol", "0.5", "--ignore", "gone", "--ignore", "ne*").status == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["t 18446744073709551614"], ["t 18446744073709551613"]),
        (["x nan"], ["x 0"]),
        (["x inf"], ["x 1e300"]),
        (["x 1\nx 2"], ["x 3\nx 2"]),
        (["h | 1 50% 50% | 1 50% 100%"], ["h | 1 50% 50% | 2 50% 100%"]),
        (["x 1"], ["x 1", "x 1"]),
    ],
)
def test_no_change_is_overlooked(cli, old, new):
    assert cli("diff", write("a", *old), write("b", *new)).status == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "b: the file holds no statistics"),
        (f"{BEGIN}\nx 1", "b:2: the file is cut off"),
        (f"{BEGIN}\nx one\n{END}", "b:2: expected a name and a number"),
        (f"{BEGIN}\n{END}", "b:2: the dump holds no statistics"),
        ("x 1", "b:1: expected"),
        ('{"format": "archsim-stats", "version": 9}', "reads version 1"),
        ('{"a": 1}', "not a stats.json"),
    ],
)
def test_an_unusable_file_is_not_a_match(cli, text, cause):
    Path("b").write_text(text)
    status, _, err = cli("diff", "b", "b")
    assert (status, cause in err) == (2, True), err


def test_folders_and_json_can_be_compared(cli):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("-d", folder, "se.py", "--samples", 50, "--epochs", 1, "--seed", seed)
    assert [cli("diff", "a", other).status for other in ("b", "c", "nowhere")] == [0, 1, 2]
    assert [cli("diff", "a/stats.json", f"{other}/stats.json").status for other in "bc"] == [0, 1]


@pytest.mark.parametrize(
    ("name", "sizes"), [("2017_arm_o3_prefetcher", [1175]), ("2017_netperf_two_dumps", [686, 629])]
)
def test_gem5s_own_files_are_read_whole(name, sizes):
    assert [len(dump) for dump in read_stats(shared_data(f"gem5-stats/{name}.stats.txt"))] == sizes


@pytest.mark.parametrize(
    "name", ["2017_arm_o3_prefetcher", "2017_netperf_two_dumps", "2022_v22_dram_cache", "2025_stdlib_ruby_oneline"]
)
def test_a_change_to_any_one_value_of_gem5s_is_reported(cli, name):
    path = shared_data(f"gem5-stats/{name}.stats.txt")
    assert cli("diff", path, path).status == 0
    # A value is the word after the name or after a bar. Each gets a mark of its own, and each mark must be found.
    marks, lines = itertools.count(10**15), []
    for line in path.read_text().splitlines():
        figures, _, description = line.partition("#")
        if not line.startswith(("-", "host")):
            figures = re.sub(r"(^\S+\s+|\|\s*)[^\s|]+", lambda match: f"{match[1]}{next(marks)}", figures)
        lines.append(f"{figures}#{description}")
    Path("marked").write_text("\n".join(lines))
    found = differences(read_stats(path), read_stats("marked"))
    assert sorted(difference.new for difference in found) == list(range(10**15, next(marks)))
    assert len(found) > 500
    assert cli("diff", path, "marked").status == 1
