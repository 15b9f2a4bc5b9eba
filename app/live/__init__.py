"""Live agents: ask for an arm, and report its loss later."""

import logging

log = logging.getLogger("fedftrl.live")
