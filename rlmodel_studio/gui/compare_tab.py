"""The Compare tab: the open checkpoint beside a baseline, in config, tensors and behaviour."""

import numpy as np
from PySide6.QtWidgets import QDoubleSpinBox, QFileDialog

from rlmodel_studio.analysis.behaviour import Behaviour, Thresholds, compare_behaviour
from rlmodel_studio.analysis.differences import (
    SettingDifference,
    TensorDifference,
    tensor_differences,
)
from rlmodel_studio.gui.experience import ExperienceButton, ExperienceReader
from rlmodel_studio.gui.session import NOTHING_OPEN, Session, Tab
from rlmodel_studio.gui.theme import SERIES
from rlmodel_studio.gui.widgets.basics import (
    button,
    column,
    combo,
    label,
    panel,
    row,
    set_message,
    splitter,
    tool_button,
    tooltip,
)
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.jobs.messages import Cancelled, Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.workflows.compare import setting_differences

_NO_BASELINE = (
    "Nothing to compare with yet",
    "Choose a baseline, or keep this checkpoint as the baseline and then open another.",
)
_NOT_RUN = ("Behaviour is not compared yet", "Run both policies on the same observations.")


class CompareTab(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._pair: tuple[Model, Model] | None = None
        self.behaviour: Behaviour | None = None
        self.names = label(wrap=True)
        self.keep = button("Keep the open one as baseline", lambda: session.set_baseline(session.model))
        self.settings = RowTable("Config differences", ["Setting", "Old", "New"])
        self.tensors = RowTable(
            "Tensor differences", ["Tensor", "Shape", "Status", "Relative change", "Largest change"]
        )
        self._settings_title, self._tensors_title = label(scale=1.05), label(scale=1.05)
        self.run = ExperienceButton("Run both", session, self._run)
        self.gate = QDoubleSpinBox(suffix=" %", decimals=1, maximum=100, value=95)
        self.gate.setAccessibleName("Least action agreement")
        self.gate.valueChanged.connect(lambda: self._judge())
        self.verdict, self.measures = label(scale=1.15, wrap=True), label(wrap=True)
        self._series = combo("Measure to plot", chosen=self._plot)
        self.plot = Plot("Behaviour step by step", self._series)
        results = panel(self.verdict, self.measures, self.plot)
        results.layout().setStretch(2, 1)  # type: ignore[union-attr]
        self._results = ContentOrNotice(results, *_NOT_RUN)
        tables = [
            panel(
                row(title, None, tool_button(f"Save {table.accessibleName().lower()} as CSV…", "save", table.save_csv)),
                table,
            )
            for title, table in ((self._settings_title, self.settings), (self._tensors_title, self.tensors))
        ]
        behaviour = panel(
            row(label("Behaviour", scale=1.05), None, label("Least agreement"), self.gate, self.run), self._results
        )
        left = splitter("differences", (tables[0], 2), (tables[1], 3), vertical=True)
        self.pages = ContentOrNotice(splitter("compare", (left, 1), (behaviour, 1)), *NOTHING_OPEN)
        top = row(self.names, self.keep, button("Choose baseline…", self._ask_baseline))
        top.setStretch(0, 1)
        column(top, self.pages, on=self, margin=8).setStretch(1, 1)
        self.keep.setEnabled(False)

    def refresh(self) -> None:
        old, new = self.session.baseline, self.session.model
        self.keep.setEnabled(new is not None and new is not old)
        self.names.setText(f"Old:  {_describe(old)}\nNew:  {_describe(new)}")
        self.names.setToolTip(tooltip("\n".join(model.checkpoint.path for model in (old, new) if model)))
        if old is None or new is None or old is new:
            self._pair = None
            kept = (
                "This is now the baseline",
                "Open or select another checkpoint, and it will be compared with this one.",
            )
            self.pages.show_empty(*(NOTHING_OPEN if new is None else _NO_BASELINE if old is None else kept))
        elif self._pair != (old, new):
            self._pair, self.behaviour = (old, new), None
            self.pages.show_empty("Comparing…", "")
            self._results.show_empty(*_NOT_RUN)
            self.session.background.run(
                "compare",
                "Comparing",
                lambda task: (setting_differences(old, new), tensor_differences(old, new, task.progress)),
                self._show,
            )

    def _ask_baseline(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Choose the checkpoint to compare with"):
            self.session.open_baseline(path)

    def _show(self, found: tuple[list[SettingDifference], list[TensorDifference]]) -> None:
        settings, tensors = found
        if self._pair:
            self.pages.show_content()
        changed = [each for each in settings if each.status == "changed"]
        self._settings_title.setText(f"Config: {len(changed) or 'no'} setting{'s' * (len(changed) != 1)} changed")
        groups = [
            Row([f"{len(group)} {status}"], children=[_setting_row(each) for each in group], is_dim=True)
            for status in ("only in old", "only in new")
            if (group := [each for each in settings if each.status == status])
        ]
        self.settings.setRootIsDecorated(bool(groups))
        self.settings.set_rows([*map(_setting_row, changed), *groups])
        self._tensors_title.setText(
            f"Tensors: {sum(each.status != 'same' for each in tensors)} of {len(tensors)} differ"
        )
        self.tensors.set_rows(map(_tensor_row, tensors))

    def _run(self, experience: ExperienceReader) -> None:
        if not (pair := self._pair):
            return

        def listen(event: Progressed | Outcome) -> None:
            if pair is not self._pair:
                return
            if isinstance(event, Done):
                self._show_behaviour(event.result)
            elif isinstance(event, Failed):
                self._results.show_empty("Behaviour could not be compared", event.error.message_in("window"))
            elif isinstance(event, Cancelled):
                self._results.show_empty(*_NOT_RUN)

        self._results.show_empty("Running both policies…", "")
        job = Job(
            "Compare behaviour",
            name_of(compare_behaviour),
            lambda: (pair[0].runnable(), pair[1].runnable(), experience()),
        )
        self.session.worker.submit(job, listen)

    def _show_behaviour(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.measures.setText(str(behaviour))
        self._series.clear()
        for name, values in (
            ("KL from old to new", behaviour.kl),
            ("Value, new less old", behaviour.value_drift),
            ("Same action", behaviour.agrees),
        ):
            if values is not None:
                self._series.addItem(name, values.astype(float).tolist())
        self._results.show_content()
        self._judge()
        self._plot()

    def _judge(self) -> None:
        if self.behaviour:
            failures = Thresholds(min_agreement=self.gate.value() / 100).failures(self.behaviour)
            verdict = f"{'Fails' if failures else 'Passes'}: {self.behaviour.agrees.mean():.1%} of actions agree"
            set_message(self.verdict, verdict, "bad" if failures else "good")

    def _plot(self) -> None:
        values = self._series.currentData()
        self.plot.start("Step", self._series.currentText())
        self.plot.add_line(np.arange(len(values)), values, SERIES[0])


def _describe(model: Model | None) -> str:
    if model is None:
        return "none"
    checkpoint = model.checkpoint
    facts = [
        f"Ray {checkpoint.release}" * bool(checkpoint.release),
        f"iteration {checkpoint.iteration}" * bool(checkpoint.iteration),
        model.stored.id,
    ]
    return f"{model.title}  ({', '.join(filter(None, facts))})"


def _setting_row(setting: SettingDifference) -> Row:
    old, new = (
        str(value) * (setting.status != absent)
        for value, absent in ((setting.old, "only in new"), (setting.new, "only in old"))
    )
    return Row([setting.key, old, new])


def _tensor_row(tensor: TensorDifference) -> Row:
    shapes = " → ".join(
        dict.fromkeys("×".join(map(str, shape)) for shape in (tensor.old_shape, tensor.new_shape) if shape is not None)
    )
    moved = (
        [FormattedNumber(f"{tensor.change.relative:.1%}", tensor.change.relative), tensor.change.largest]
        if tensor.change
        else [None, None]
    )
    return Row([tensor.name, shapes, tensor.status, *moved], is_dim=tensor.status == "same")
