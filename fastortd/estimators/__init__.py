"""Thin scikit-learn estimators: validate, choose defaults, solve, refine, expose."""
