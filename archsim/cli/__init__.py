"""The archsim command. This package only parses arguments and prints; commands.py lists what it can do."""
