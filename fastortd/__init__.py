"""Fast outlier-robust tensor decomposition."""

from .estimators.base import DegenerateFitWarning
from .estimators.ortpca import ORTPCA
from .estimators.ortrd import ORTRD
from .estimators.robust import RobustDecomposition

__all__ = ["ORTPCA", "ORTRD", "DegenerateFitWarning", "RobustDecomposition"]
