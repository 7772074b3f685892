"""Runs the experiments of the paper, and reports them beside its figures."""
