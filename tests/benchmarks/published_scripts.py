"""Checks and summarises training scripts that people have published. Nothing in them is run.

Usage: python tests/benchmarks/published_scripts.py FOLDER [LIST] [--automatic]

LIST, by default published_scripts.tsv, has a GitHub repository, a commit, a path, the release of the script's date if
its project names none, and "known" or else why the network cannot be known by reading. FOLDER holds each repository at
that commit, as OWNER/NAME. With --automatic, no release is given to the checker. Whether an error is a true one is for
the reader to judge, so each is printed.
"""

import sys
from pathlib import Path

import rlmodel_studio as studio
from rlmodel_studio.workflows.check import check

LIST = Path(__file__).with_suffix(".tsv")


def has_table(path, release):
    try:
        summary = studio.summary(path, ray=release)
    except studio.StudioError as error:
        print(f"    no table: {error.cause}")
        return False
    print(f"    parameters: {[table.parameters for table in summary.policies.values()][:4]}")
    return True


def main(folder, listed, is_automatic):
    rows = [line.split("\t") for line in Path(listed).read_text().splitlines()]
    drawn, with_errors = [], 0
    for repository, _, name, dated, kind in rows:
        release = None if dated == "-" or is_automatic else dated
        path = Path(folder, repository, name)
        report = check(path, release)
        print(f"{repository}/{name} ({kind}): Ray {report.release}, {report.verdict}")
        errors = [finding for finding in report.findings if finding.severity == "error"]
        print("".join(f"    {error}\n" for error in errors), end="")
        with_errors += bool(errors)
        drawn += [kind] * has_table(path, release)
    known = sum(row[4] == "known" for row in rows)
    print(f"{len(rows)} scripts from {len({row[0] for row in rows})} repositories; {with_errors} have an error.")
    print(f"Tables: {drawn.count('known')} of the {known} that can be known, and {len(drawn)} in all.")


if __name__ == "__main__":
    paths = [word for word in sys.argv[1:] if word != "--automatic"]
    main(paths[0], paths[1] if paths[1:] else LIST, "--automatic" in sys.argv)
