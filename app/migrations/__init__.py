"""Opens what earlier releases stored: specs, checkpoints and the state of sites."""
