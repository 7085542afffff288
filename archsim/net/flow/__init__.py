"""The network of bulk transfers, which share links as flows."""
