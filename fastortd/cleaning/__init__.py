"""What surrounds the convex solve of ORTRD: noise, defects, and the best estimate of the rest."""
