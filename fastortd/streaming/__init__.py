"""Tensors that stay on disk or in Dask, and are worked on a piece at a time."""
