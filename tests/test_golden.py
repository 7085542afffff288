import shlex

import pytest
import yaml

from archsim.testing import assert_matches_golden
from tests.helpers import PROJECT

GOLDEN = PROJECT / "tests" / "golden"
CASES = yaml.safe_load((GOLDEN / "cases.yaml").read_text())


@pytest.mark.parametrize("name", CASES)
def test_nothing_has_moved(cli, name):
    assert cli("-q", *shlex.split(CASES[name])).status == 0
    assert_matches_golden("m5out", GOLDEN / f"{name}.stats.txt")
