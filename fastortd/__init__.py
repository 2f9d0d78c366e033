"""Fast outlier-robust tensor decomposition."""

from .estimators.base import DegenerateFitWarning
from .estimators.fast import FastORTPCA
from .estimators.ortpca import ORTPCA
from .estimators.ortrd import ORTRD
from .estimators.robust import RobustDecomposition
from .estimators.tiled import Tiled

__all__ = ["ORTPCA", "ORTRD", "DegenerateFitWarning", "FastORTPCA", "RobustDecomposition", "Tiled"]
