from textwrap import dedent

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a repository, which is the working folder, and gives the path of the first."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return tmp_path / next(iter(files))

    return write
