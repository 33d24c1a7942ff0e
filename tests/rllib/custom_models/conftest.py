import pytest


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """Chosen interpreters are remembered there."""
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "settings"))
