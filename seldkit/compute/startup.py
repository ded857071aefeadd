"""A faster start for the commands that need torch."""

import gc
import sys
from importlib import import_module


def import_torch() -> None:
    """Import torch, and keep Python's garbage collector away from the objects that the import creates.

    These many objects live as long as the process. The collector would search them again and again: during the
    import, during the work, and at exit. That takes almost a second in all.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        import_module("torch")
    finally:
        gc.freeze()
        gc.enable()
