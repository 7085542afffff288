import shlex

import pytest
import yaml

from tests.helpers import PROJECT

GOLDEN = PROJECT / "tests" / "golden"
CASES = yaml.safe_load((GOLDEN / "cases.yaml").read_text())


@pytest.mark.parametrize("name", CASES)
def test_nothing_has_moved(cli, name):
    assert cli("-q", *shlex.split(CASES[name])).status == 0
    outcome = cli("diff", GOLDEN / f"{name}.stats.txt", "m5out")
    assert outcome.status == 0, f"{outcome.out}\nIf that is meant, run tools/update_golden and say why in the commit."
