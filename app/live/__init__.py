"""Live agents: ask for an arm, and report its loss later."""
