"""Records what a real Ray release does with the seeded scripts of generate.py, in verdicts/RELEASE.tsv.

Usage: python -m tests.differential.configs.record RELEASE PYTHON [FIRST_SEED END_SEED]     (Linux only)

PYTHON has that release; tests/corpus/writers/make-envs.sh builds the old ones. Seeds outside the range keep their rows.
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

from tests.differential.configs import generate

HERE = Path(__file__).parent
SEEDS = 540
LOOPBACK_ALONE = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


class Verdict(NamedTuple):
    seed: int
    checksum: str  # of the script, so that a change to the generator cannot pass unnoticed
    outcome: str  # "trains", "rejects" or "none"
    error: str


def checksum(script):
    return f"{zlib.crc32(script.encode()):08x}"


def recorded(release):
    path = HERE / "verdicts" / f"{release}.tsv"
    rows = [line.split("\t") for line in path.read_text().splitlines()] if path.exists() else []
    return [Verdict(int(seed), *rest) for seed, *rest in rows]


def record(release, python, seeds):
    cases = {seed: generate.make_case(release, seed) for seed in seeds}
    # These two leave threads behind, which would slow the others.
    ordered = sorted(cases, key=lambda seed: cases[seed].algorithm in ("APPO", "IMPALA"))
    scripts = {seed: generate.script(cases[seed]) for seed in ordered}
    with tempfile.TemporaryDirectory(prefix=f"j{release}-") as folder:
        request, answers = Path(folder, "scripts.json"), Path(folder, "verdicts.jsonl")
        request.write_text(
            json.dumps({"is_installed": release == generate.RELEASES[-1], "scripts": list(scripts.items())})
        )
        variables = {"HOME": folder, "TMPDIR": folder, "OMP_NUM_THREADS": "1", "RLLIB_TEST_NO_TF_IMPORT": "1"}
        command = [*LOOPBACK_ALONE, python, HERE / "ray_judge.py", request, answers]
        subprocess.run(command, env=os.environ | variables | {"RAY_USAGE_STATS_ENABLED": "0"}, cwd=folder, check=True)
        found = [json.loads(line) for line in answers.read_text().splitlines()]
    rows = {verdict.seed: verdict for verdict in recorded(release)}
    rows |= {seed: Verdict(seed, checksum(scripts[seed]), outcome, error) for seed, outcome, error in found}
    (HERE / "verdicts").mkdir(exist_ok=True)
    lines = ("\t".join(" ".join(str(part).split()) for part in rows[seed]) + "\n" for seed in sorted(rows))
    (HERE / "verdicts" / f"{release}.tsv").write_text("".join(lines))


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2], range(*map(int, sys.argv[3:] or [SEEDS])))
