"""Packs what diagnosed_trials.py wrote into one small archive, without this machine's paths and name.

Usage: python pack_trials.py OUTPUT_OF_THE_WRITER ARCHIVE.tar.xz [FOLDER_TO_HIDE...]
"""

import io
import platform
import sys
import tarfile
import tempfile
from pathlib import Path

ALWAYS = ("*/experiment_state*", "*/*/result.json", "*/*/params.json", "*/*/error.txt")
FOR_SOME = (
    "sound-[ps]*-1/*/progress.csv",
    "sound-ppo-1/*/events.out.*",
    "broken-ppo-lr-jumps/*/checkpoint_*/**/*",
    "broken-sac-nan-reward/*/checkpoint_*/*",
    "dead-units/*/checkpoint_000005/**/*",
)


def swaps(folders):
    """Each text to hide, with one of the same length, so that pickles stay valid. Tune also stores pickles as hex."""
    host = platform.node()
    alias = "n" + "1" * (len(host) - 1)
    found = [(folder, "/" + "x" * (len(folder) - 1)) for folder in sorted(folders, key=len, reverse=True)]
    forms = ('"hostname": "%s"', '\\"hostname\\": \\"%s\\"', ",%s,127.", f"\x8c{chr(len(host))}%s\x94")
    found += [(form % host, form % alias) for form in forms]
    found = [(old.encode("latin-1"), new.encode("latin-1")) for old, new in found]
    return found + [(old.hex().encode(), new.hex().encode()) for old, new in found]


def main(output, archive, *hidden):
    output = Path(output).resolve()
    replacements = swaps([str(output), str(Path.home()) + "/", tempfile.gettempdir() + "/", *hidden])
    files = {file for pattern in (*ALWAYS, *FOR_SOME) for file in output.glob(pattern) if file.is_file()}
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for file in sorted(files):
            data = file.read_bytes()
            for old, new in replacements:
                data = data.replace(old, new)
            member = tarfile.TarInfo(str(file.relative_to(output)).removesuffix(f".{platform.node()}"))
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
