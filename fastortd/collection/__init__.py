"""What follows the convex solve of OR-TPCA: refitting the subspace and scoring samples."""
