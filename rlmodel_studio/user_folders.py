"""The folders in which the studio keeps this user's settings, logs and caches. None is made before it is needed.

`platformdirs` is imported on use, since most commands load this module and need none of these folders.
"""

import sys
from pathlib import Path

_APP = "rlmodel-studio"


def config_folder() -> Path:
    """The folder of the settings, where Qt would keep an INI file: `~/.config` on macOS too, and roaming on Windows."""
    import platformdirs

    if sys.platform == "darwin":
        from platformdirs.unix import Unix

        return Unix(_APP).user_config_path
    return platformdirs.user_config_path(_APP, appauthor=False, roaming=True)


def data_folder() -> Path:
    """The folder of the error log and of the library."""
    import platformdirs

    return platformdirs.user_data_path(_APP, appauthor=False)


def library_folder() -> Path:
    """The folder of the library's catalogue and of its backup."""
    return data_folder() / "library"


def cache_folder() -> Path:
    """The folder of what can be made again: the environments that the studio builds, and the marks of its exports."""
    import platformdirs

    return platformdirs.user_cache_path(_APP, appauthor=False)


def desktop_data_folder() -> Path:
    """The folder that all of this user's programs share, in which a Linux desktop looks for menu entries and icons."""
    import platformdirs

    return platformdirs.user_data_path()
