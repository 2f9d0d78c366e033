"""Convex solvers: one driver over a few fused steps."""
