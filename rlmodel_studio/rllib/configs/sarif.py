"""Findings as SARIF 2.1.0, which code scanning services and editors read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rlmodel_studio.rllib.configs.findings import RULES, Finding

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def sarif(findings: Iterable[Finding], failures: Iterable[str], notes: Iterable[str], version: str) -> dict[str, Any]:
    """One run. Each finding names its `file`; `failures` are the files that could not be read."""
    rules = [{"id": name, "shortDescription": {"text": about}} for name, about in RULES.items()]
    errors = [{"level": "error", "message": {"text": text}} for text in failures]
    notifications = errors + [{"level": "note", "message": {"text": text}} for text in notes]
    run = {
        "tool": {"driver": {"name": "rlmodel-studio", "version": version, "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": notifications}],
        "results": [_result(finding) for finding in findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    place: dict[str, Any] = {"artifactLocation": {"uri": _uri(finding.file or "")}}
    if finding.line:
        place["region"] = {"startLine": finding.line}
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": f"{finding.key}: {finding.message} Fix: {finding.fix}"},
        "locations": [{"physicalLocation": place}],
    }


def _uri(file: str) -> str:
    """Relative to the working folder where the file lies in it, as a service expects of a checkout."""
    path = Path(os.path.abspath(file))
    return (
        quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
        if path.is_relative_to(Path.cwd())
        else path.as_uri()
    )
