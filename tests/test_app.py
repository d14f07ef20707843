"""app.py, in a miniature project whose dependencies come from a local directory of wheels."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.samples import PROJECT_ROOT

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "miniature"
version = "1"
dependencies = ["{dependency}"]
optional-dependencies = {{ datasets = [] }}

[dependency-groups]
test = ["pytest"]
"""
BACKEND = """
import shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("miniature-1-py3-none-any.whl", wheel_directory)
    return "miniature-1-py3-none-any.whl"
"""


def write_wheel(directory, name, metadata=""):
    with zipfile.ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{metadata}")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")


@pytest.fixture
def project(tmp_path):
    shutil.copy(PROJECT_ROOT / "app.py", tmp_path)
    (tmp_path / "nbgui").mkdir()
    (tmp_path / "nbgui/__init__.py").touch()
    (tmp_path / "nbgui/__main__.py").write_text("import sys; print(sys.prefix.endswith('.venv'), sys.argv[1:])")
    (tmp_path / "backend.py").write_text(BACKEND)
    write_wheel(tmp_path, "miniature", "Requires-Dist: local_dependency\n")
    return tmp_path


def run_app(project, *arguments):
    environment = os.environ | {"PIP_NO_INDEX": "1", "PIP_QUIET": "0", "PIP_FIND_LINKS": str(project)}
    command = [sys.executable, project / "app.py", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_app_runs_without_installing_when_dependencies_are_present(project):
    (project / "pyproject.toml").write_text(PYPROJECT.format(dependency="numpy>=2"))
    result = run_app(project, "evaluate", "a b.csv")
    assert result.stdout == f"{sys.prefix.endswith('.venv')} ['evaluate', 'a b.csv']\n"
    assert not (project / ".venv").exists()


@pytest.mark.slow
def test_app_installs_once_and_again_after_failure_or_pyproject_change(project):
    pyproject = PYPROJECT.format(dependency="local_dependency>=1")
    (project / "pyproject.toml").write_text(pyproject)
    result = run_app(project)
    assert (result.returncode, result.stdout) == (1, "")
    assert "The installation failed" in result.stderr

    write_wheel(project, "local_dependency")
    result = run_app(project, "--version")
    assert result.stdout == "True ['--version']\n"
    assert "Successfully installed" in result.stderr

    result = run_app(project)
    assert (result.stdout, result.stderr) == ("True []\n", "")

    (project / "pyproject.toml").write_text(pyproject + "# changed\n")
    assert "Successfully installed" in run_app(project).stderr


@pytest.mark.slow
def test_test_command_passes_arguments_and_exit_code_through(project):
    (project / "pyproject.toml").write_text(PYPROJECT.format(dependency="numpy"))
    (project / "test_sample.py").write_text("def test_good(): pass\ndef test_bad(): assert False\n")
    result = run_app(project, "test", "-n", "0", "-k", "bad")
    assert result.returncode == 1
    assert "1 failed, 1 deselected" in result.stdout


def test_install_rejects_unknown_component(project):
    result = run_app(project, "install", "torch")
    assert (result.returncode, result.stderr) == (2, "install takes datasets, dev, test, got torch.\n")


def test_old_python_gets_one_sentence(monkeypatch):
    tree = ast.parse((PROJECT_ROOT / "app.py").read_text("utf-8"), feature_version=(3, 7))
    monkeypatch.setattr(sys, "version_info", (3, 11, 2))
    monkeypatch.setattr(sys, "version", "3.11.2 (main)")
    with pytest.raises(SystemExit, match=r"^nbgui needs Python 3\.15 or newer, but this is Python 3\.11\.2\.$"):
        exec(compile(tree, "app.py", "exec"), {})
