"""A block's gossip in an experiment: its messages, what faults do to them, and their counts."""
