"""What changed between two JSON values."""

from typing import Any

Delta = list[list[Any]]
"""Each entry is [path, new value], or [path] for a key that was removed."""


def diff(before: Any, after: Any, path: tuple[str | int, ...] = ()) -> Delta:
    if isinstance(before, dict) and isinstance(after, dict):
        delta: Delta = [[[*path, key]] for key in before if key not in after]
        for key, value in after.items():
            if key not in before:
                delta.append([[*path, key], value])
            elif before[key] != value:
                delta += diff(before[key], value, (*path, key))
        return delta
    if isinstance(before, list) and isinstance(after, list) and 0 < len(before) <= len(after):
        delta = []
        for index, value in enumerate(after):
            if index >= len(before):
                delta.append([[*path, index], value])
            elif before[index] != value:
                delta += diff(before[index], value, (*path, index))
        return delta
    return [] if before == after else [[list(path), after]]


def patch(state: Any, delta: Delta) -> Any:
    """Applies a delta in place, and returns the result."""
    for path, *value in delta:
        if not path:
            state = value[0]
            continue
        parent = state
        for key in path[:-1]:
            parent = parent[key]
        if not value:
            del parent[path[-1]]
        elif isinstance(parent, list) and path[-1] == len(parent):
            parent.append(value[0])
        else:
            parent[path[-1]] = value[0]
    return state
