"""Forwards a released name to `elmo_paper.analysis`."""

from elmo_paper.analysis import open_encoder

__all__ = ["open_encoder"]
