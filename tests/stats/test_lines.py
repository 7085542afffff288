"""Lines that are held by column read and print as they would one by one."""

import io
import json
import math

from archsim.stats.lines import Line, Lines, Series, parts_of
from archsim.stats.writer import LINES_PER_WRITE, stats_text, write_stats_json

LINES = Lines(
    [
        *Lines.of([Line("a.count", 3, "Things", "Count"), Line("a.size::0-1", 2, "Sizes", "Count", 0.5, 1.0)]).series,
        Series("a.use::", ["x", 'q"é', "y" * 50, "z"], [0.25, math.nan, 0.25, 1.5], "Use", "Ratio"),
        Series("a.mixed::", ["whole", "float"], [10**18, 1e18], "Mixed", "Count"),
    ]
)


def stats_json(dumps):
    file = io.BytesIO()
    write_stats_json(dumps, file)
    return file.getvalue().decode()


def test_a_series_that_takes_several_writes_is_whole_and_an_empty_one_leaves_no_trace():
    count = 2 * LINES_PER_WRITE + 1
    long = Series("a.use::", [f"link{n}" for n in range(count)], [n % 7 / 8 for n in range(count)], "Use", "Ratio")
    lines = Lines([Series("a.none::", [], [], "Nothing", "Count"), long])
    assert stats_text([lines]) == stats_text([list(lines)])
    assert json.loads(stats_json([lines, []]))["dumps"] == [dict(lines.by_name()), {}]


def test_the_files_are_those_of_the_lines_one_by_one():
    assert stats_text([LINES, LINES]) == stats_text([list(LINES)] * 2)
    values = {line.name: None if math.isnan(line.value) else line.value for line in LINES}
    document = {"format": "archsim-stats", "version": 1, "dumps": [values, values]}
    assert stats_json([LINES, LINES]) == json.dumps(document, indent=1) + "\n"


def test_lines_are_found_by_position_by_name_and_by_value():
    assert [LINES[position].name for position in range(-len(LINES), 0)] == [line.name for line in LINES]
    values = LINES.by_name()
    assert (len(values), values["a.use::z"], values.get("a.use"), values.get("b")) == (8, 1.5, None, None)
    for statistic in ("a.size", "a.mixed", "a.count"):
        assert parts_of(values, statistic) == parts_of(dict(values), statistic)
    assert [line.name for line in Lines(LINES.series[2:3]).outside(0, 1)] == ["a.use::z"]
