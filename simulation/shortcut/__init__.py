"""Gossip without messages, for a block that holds every agent of a reliable network."""
