"""Measurements of speed, memory and quality. Run `python -m benchmarks --help`."""
