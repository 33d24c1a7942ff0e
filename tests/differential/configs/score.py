"""Compares the checker's errors with what real Ray did with the seeded scripts.

Usage: python -m tests.differential.configs.score [FIRST_SEED END_SEED]
"""

import sys
from collections import defaultdict

from rlmodel_studio.rllib.config_reports import asking, source_report
from rlmodel_studio.rllib.configs.source import ConfigText
from tests.differential.configs import generate, record

CAUGHT, MISSED = "rejected, with an error", "rejected, without an error"
CLEAN, FALSE_ERROR = "trained as written, without an error", "trained as written, with an error"
FALSE_ALARM = "trained, with an error which says that RLlib raises"
OTHERWISE = "trained, but not as written or on a senseless value"


def may_fail_unseen(case):
    """APPO and IMPALA learn in another process. If a value's type makes that raise, the first `train` still returns."""
    return case.algorithm in ("APPO", "IMPALA") and case.mistake == "wrong_type"


def outcomes(release, seeds=None):
    """For each outcome, a line on each script that had it."""
    found = defaultdict(list)
    for verdict in record.recorded(release):
        if seeds is not None and verdict.seed not in seeds:
            continue
        case = generate.make_case(release, verdict.seed)
        script = generate.script(case)
        assert record.checksum(script) == verdict.checksum, "the generator has changed, so record the verdicts again"
        report = source_report(ConfigText(script, "python"), asking(release))
        errors = [finding.message for finding in report.findings if finding.severity == "error"]
        if verdict.outcome == "rejects":
            outcome = CAUGHT if errors else MISSED
        elif verdict.outcome == "none" or may_fail_unseen(case):
            outcome = "no verdict"
        elif any("raises" in message for message in errors):
            outcome = FALSE_ALARM
        elif case.is_wrong_anyway:
            outcome = f"{OTHERWISE}, {'with' if errors else 'without'} an error"
        else:
            outcome = FALSE_ERROR if errors else CLEAN
        found[outcome].append(f"{verdict.seed} {case.algorithm} {case.mistake}: {errors[:1] or verdict.error}")
    return found


if __name__ == "__main__":
    for name in generate.RELEASES:
        for kind, lines in sorted(outcomes(name, range(*map(int, sys.argv[1:])) if sys.argv[1:] else None).items()):
            print(f"Ray {name}: {len(lines):4} {kind}")
            print("".join(f"    {line}\n" for line in lines if kind in (MISSED, FALSE_ERROR, FALSE_ALARM)), end="")
