"""An agent, wherever it runs: its host, algorithms, privacy noise, gossip and messages."""
