"""The FTRL step, learning rates and fixed-point numbers. Nothing here knows of a network."""
