"""A block of agents as a Ray actor."""
