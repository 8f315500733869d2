"""Hosts import the application from their own node, which may not have been given the new code yet."""

import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from turnledger.domain.app import App


def sources(app: App) -> dict[str, str]:
    """The digest of each loaded module of turnledger, and of the packages that define the app's states."""
    packages = {"turnledger", *(w.state.__module__.partition(".")[0] for w in app.workflows.values())}
    packages.discard("__main__")  # It travels with the app.
    return {
        name: sha256(Path(file).read_bytes()).hexdigest()
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages
        and (file := vars(module).get("__file__"))
        and Path(file).is_file()
    }


def differing(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return sorted(name for name, digest in ours.items() if theirs.get(name, digest) != digest)
