from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsim.config import units


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_time, "10ns", Fraction(1, 10**8)),
        (units.parse_time, " 1.5 \N{MICRO SIGN}s", Fraction(15, 10**7)),
        (units.parse_time, "30min", 1800),
        (units.parse_time, "0", 0),
        (units.parse_frequency, "150MHz", 150 * 10**6),
        (units.parse_frequency, "2.6 ghz", 26 * 10**8),
        (units.parse_frequency, "3ns", Fraction(10**9, 3)),
        (units.parse_capacity, "64KB", 65536),
        (units.parse_capacity, "64kB", 65536),
        (units.parse_capacity, "1.5MB", 3 * 2**19),
        (units.parse_capacity, "8GiB", 2**33),
        (units.parse_capacity, 4096, 4096),
        (units.parse_data_size, "8MB", 8 * 10**6),
        (units.parse_data_size, "8MiB", 2**23),
        (units.parse_bandwidth, "1.6GB/s", 16 * 10**8),
        (units.parse_bandwidth, "100Gb/s", 125 * 10**8),
        (units.parse_bandwidth, "100 Gbps", 125 * 10**8),
        (units.parse_bandwidth, "1Gbit/s", 125 * 10**6),
        (units.parse_bandwidth, "1GiB/s", 2**30),
        (units.parse_int, "70e9", 70 * 10**9),
        (units.parse_int, "1_000", 1000),
        (units.parse_int, "010", 10),
        (units.parse_int, "0x10", 16),
        (units.parse_float, "1e-4", 1e-4),
        (units.parse_bool, "No", False),
    ],
)
def test_ordinary_spellings_are_read_exactly(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (units.parse_time, 10, "needs one of the units"),
        (units.parse_time, "1,5ns", "decimal point"),
        (units.parse_frequency, "150", "needs one of the units"),
        (units.parse_capacity, "64Mb", "capital B"),
        (units.parse_capacity, "0.3B", "whole number of bytes"),
        (units.parse_bandwidth, "10gb/s", "bytes or bits"),
        (units.parse_bandwidth, "10GB", "needs a unit"),
        (units.parse_int, "1,000", "no comma"),
        (units.parse_int, 2.5, "whole number"),
        (units.parse_int, True, "whole number"),
        (units.parse_int, "1e999999999", "whole number"),
        (units.parse_float, "nan", "finite"),
        (units.parse_float, "1e999", "finite"),
    ],
)
def test_what_is_ambiguous_is_refused(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(st.integers(1, 10**13))
def test_what_is_shown_reads_back_the_same(number):
    for parse, show, unit in (
        (units.parse_time, units.show_time, "e-3ps"),
        (units.parse_frequency, units.show_frequency, "Hz"),
        (units.parse_frequency, units.show_frequency, "ps"),
        (units.parse_capacity, units.show_capacity, "B"),
        (units.parse_data_size, units.show_data_size, "B"),
        (units.parse_bandwidth, units.show_bandwidth, "b/s"),
    ):
        value = parse(f"{number}{unit}")
        assert parse(show(value)) == value
