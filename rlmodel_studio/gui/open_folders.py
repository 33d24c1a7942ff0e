"""The folders whose trials the Checkpoints tab shows. They stay open, also from one run of the window to the next."""

from collections.abc import Mapping, Sequence

from rlmodel_studio.errors import without_credentials
from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.workflows.opening import Found

_KEY = "open/folders"


class OpenFolders:
    """The open folders by the addresses that opened them, the newest last."""

    def __init__(self, settings: WindowSettings) -> None:
        self._settings = settings
        self._by_address: dict[str, Found] = {}

    @property
    def addresses(self) -> list[str]:
        return list(self._by_address)

    @property
    def found(self) -> list[Found]:
        return list(self._by_address.values())

    def saved(self) -> list[str]:
        return self._settings.texts(_KEY)

    def join(self, opened: Mapping[str, Found]) -> list[Found]:
        """Adds the folders among these, each in place of one that it overlaps. Returns all that is to be shown."""
        for address, found in opened.items():
            if found.trials_below:
                root = str(found.trials_below)
                self.close(
                    [other for other, its in self._roots().items() if is_within(its, root) or is_within(root, its)]
                )
                self._by_address[address] = Found(None, found.trials_below)
        self._save()
        # The trial around a lone checkpoint is shown until the next thing is opened.
        around = {str(found.trial_around): found for found in opened.values() if found.trial_around}
        roots = self._roots().values()
        return self.found + [
            found for trial, found in around.items() if not any(is_within(trial, root) for root in roots)
        ]

    def close(self, addresses: Sequence[str]) -> list[str]:
        """Closes these, and returns their paths."""
        closed = [str(self._by_address.pop(address).trials_below) for address in addresses]
        self._save()
        return closed

    def _roots(self) -> dict[str, str]:
        return {address: str(found.trials_below) for address, found in self._by_address.items()}

    def _save(self) -> None:
        addresses = [address for address in self._by_address if without_credentials(address) == address]
        if addresses != self.saved():
            self._settings.set(_KEY, addresses)
