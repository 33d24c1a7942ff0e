from tests.gui.fixtures import save_to, studio  # noqa: F401
