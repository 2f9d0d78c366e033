"""Benchmarks: the asv suite, and scripts that print the figures in the docs."""
