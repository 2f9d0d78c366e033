"""Fast outlier-robust tensor decomposition."""

from .estimators.base import DegenerateFitWarning
from .estimators.ortpca import ORTPCA

__all__ = ["ORTPCA", "DegenerateFitWarning"]
