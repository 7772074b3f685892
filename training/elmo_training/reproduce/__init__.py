"""Forwards a released command to `elmo_paper.reproduce`."""
