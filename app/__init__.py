"""Federated multi-armed bandits on Ray actors.

The names that `__init__.pyi` lists load when they are first used, so that an actor or a live site
imports only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
