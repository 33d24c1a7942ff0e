import os
from pathlib import Path


def snapshot(folder):
    """Every entry below the folder: a file's bytes, a link's target, or None for a folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            found[path.relative_to(folder).as_posix()] = content
    return found
