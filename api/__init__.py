"""An event-sourced actor system for assistants that change real records.

The public names are listed in `__init__.pyi` and load on first use, so the command line starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
