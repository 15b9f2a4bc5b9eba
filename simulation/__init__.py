"""An experiment around a block of agents: its rounds, faults, links and Ray actor."""
