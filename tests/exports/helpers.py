from rlmodel_studio.exports.job import build_export, export_output, write_exports
from rlmodel_studio.exports.options import ExportOptions


def export(policy, folder, form, **options):
    """As `studio.export`, but never in a child process, which an earlier test's import of RLlib would cause."""
    output = export_output(folder / "out", False, policy.source)
    write_exports({None: build_export(policy, ExportOptions(form, **options))}, output)
    return folder / "out"
