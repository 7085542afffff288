"""gem5's `m5.proxy`."""

from archsim.config.proxy import Parent, Self

__all__ = ["Parent", "Self"]
