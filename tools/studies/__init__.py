"""The measurements behind docs/studies/, which tools/study repeats."""
