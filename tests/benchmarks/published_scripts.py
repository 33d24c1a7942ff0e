"""Checks and summarises training scripts that people have published. Nothing in them is run.

Usage: python tests/benchmarks/published_scripts.py FOLDER [LIST]

LIST, by default published_scripts.tsv, has a GitHub repository, a commit, a path, and "known" or else why the network
cannot be known by reading. FOLDER holds each repository at that commit, as OWNER/NAME. Whether an error is a true
one is for the reader to judge, so each is printed.
"""

import sys
from pathlib import Path

import rlmodel_studio as studio
from rlmodel_studio.workflows.check import check

LIST = Path(__file__).with_suffix(".tsv")


def has_table(path):
    try:
        summary = studio.summary(path)
    except studio.StudioError as error:
        print(f"    no table: {error.cause}")
        return False
    print(f"    parameters: {[table.parameters for table in summary.policies.values()][:4]}")
    return True


def main(folder, listed=LIST):
    rows = [line.split("\t") for line in Path(listed).read_text().splitlines()]
    drawn, with_errors = [], 0
    for repository, _, name, kind in rows:
        path = Path(folder, repository, name)
        report = check(path)
        print(f"{repository}/{name} ({kind}): Ray {report.release}, {report.verdict}")
        errors = [finding for finding in report.findings if finding.severity == "error"]
        print("".join(f"    {error}\n" for error in errors), end="")
        with_errors += bool(errors)
        drawn += [kind] * has_table(path)
    known = sum(row[3] == "known" for row in rows)
    print(f"{len(rows)} scripts from {len({row[0] for row in rows})} repositories; {with_errors} have an error.")
    print(f"Tables: {drawn.count('known')} of the {known} that can be known, and {len(drawn)} in all.")


if __name__ == "__main__":
    main(*sys.argv[1:])
