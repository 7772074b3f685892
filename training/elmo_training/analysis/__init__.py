"""Forwards a released name to `elmo_paper.analysis`."""
