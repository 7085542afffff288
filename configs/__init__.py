"""Config scripts. They install as `archsim.configs`, so `archsim se.py` works from any folder."""
