"""An estimator of what a curious agent can recover, for each algorithm and for exact sums."""
