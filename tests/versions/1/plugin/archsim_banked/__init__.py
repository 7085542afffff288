"""An example plugin for archsim."""

from pathlib import Path

BANKED_CHICK = Path(__file__).with_name("banked-chick.yaml")
