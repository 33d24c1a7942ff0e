import json
import runpy

from rlmodel_studio.exports.job import build_export, export_output, write_exports
from rlmodel_studio.exports.options import ExportOptions


def export(policy, folder, form, **options):
    """As `studio.export`, but never in a child process, which an earlier test's import of RLlib would cause."""
    output = export_output(folder / "out", False, policy.source)
    write_exports({None: build_export(policy, ExportOptions(form, **options))}, output)
    return folder / "out"


def manifest_of(folder):
    """As a strict reader in another language takes it, which knows neither NaN nor Infinity."""
    return strict_json(folder / "manifest.json")


def strict_json(file):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(file.read_text(), parse_constant=refuse)


def agent_of(folder, **arguments):
    return runpy.run_path(str(folder / "agent.py"))["Agent"](**arguments)
