import os

import hypothesis
import pytest

lazy from nbgui.cli.main import main
lazy from nbgui.paths import USER_DIRECTORIES

os.environ["QT_QPA_PLATFORM"] = "offscreen"
pytest.register_assert_rewrite("tests.support")
# Property tests are seeded and quick. Set NBGUI_FUZZ to the number of examples for a long run.
hypothesis.settings.register_profile(
    "nbgui", derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("NBGUI_FUZZ", 25))
)
hypothesis.settings.load_profile("nbgui")


@pytest.fixture(autouse=True)
def isolated_user_directories(tmp_path_factory, monkeypatch):
    """Keep every test away from the user's settings, drawings and downloads."""

    home = tmp_path_factory.mktemp("home")
    for kind in ("config", "data", "cache"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(home / kind))
        monkeypatch.setattr(type(USER_DIRECTORIES), f"user_{kind}_dir", str(home / kind / "nbgui"))


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command and returns its exit code, standard output and standard error."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command
