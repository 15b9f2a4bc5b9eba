"""Makes many runs side by side, on this machine or a cluster, for sweeps and searches."""
