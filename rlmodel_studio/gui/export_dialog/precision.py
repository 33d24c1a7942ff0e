"""The export form's row for a smaller precision, with the limits of its gate."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from rlmodel_studio.gui.widgets.basics import combo, label, row
from rlmodel_studio.workflows.precision import DEFAULT_GATE, Gate

_TITLES = {"float32": "float32, as trained", "float16": "float16, 2 bytes a weight", "int8": "int8, 1 byte a weight"}


class PrecisionRow(QWidget):
    """In which precision the kernels are stored, and how well the policy must then still act."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choice = combo("Precision")
        for name, title in _TITLES.items():
            self.choice.addItem(title, name)
        self.agreement = _percent("Least agreement", DEFAULT_GATE.min_agreement)
        self.loss = _percent("Largest loss of return", DEFAULT_GATE.max_return_loss)
        self._limits = QWidget()
        before, between = label("if actions agree on", "muted"), label("and the return loses at most", "muted")
        row(before, self.agreement, between, self.loss, on=self._limits)
        row(self.choice, self._limits, None, on=self)
        self._offered: tuple[str, ...] = ()
        self.choice.currentIndexChanged.connect(lambda: self.changed.emit())

    @property
    def precision(self) -> str:
        chosen: str = self.choice.currentData()
        return chosen if chosen in self._offered else "float32"

    @property
    def gate(self) -> Gate:
        """Only the limits that were changed, since one on the return makes an environment a must."""
        if self.precision == "float32":
            return Gate()
        return Gate(
            _changed(self.agreement, DEFAULT_GATE.min_agreement), _changed(self.loss, DEFAULT_GATE.max_return_loss)
        )

    def offer(self, precisions: tuple[str, ...]) -> None:
        self._offered = precisions
        self._limits.setVisible(self.precision != "float32")


def _percent(name: str, share: float | None) -> QDoubleSpinBox:
    box = QDoubleSpinBox(suffix=" %", decimals=1, maximum=100)
    box.setAccessibleName(name)
    box.setValue(100 * (share or 0))
    return box


def _changed(box: QDoubleSpinBox, default: float | None) -> float | None:
    share = round(box.value() / 100, 3)
    return None if share == default else share
