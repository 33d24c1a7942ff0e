from rlmodel_studio.exports.job import build_export, write_exports
from rlmodel_studio.policy.spec import TraceOptions


def export(policy, folder, form, **options):
    """As `studio.export`, but never in a child process, which an earlier test's import of RLlib would cause."""
    write_exports({None: build_export(policy, form, TraceOptions(**options))}, folder / "out", False)
    return folder / "out"
