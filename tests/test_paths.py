import errno
import os
import signal
import subprocess
import sys

import pytest

from nbgui.errors import UserError, describe_error
from nbgui.paths import write_atomically, write_csv
from tests.support.samples import PROJECT_ROOT


@pytest.mark.parametrize(
    ("step", "code"), [("os.fsync", errno.ENOSPC), ("pathlib.Path.touch", errno.EROFS)], ids=["full", "read-only"]
)
def test_failed_write_preserves_file(write, monkeypatch, step, code):
    def raise_error(*_):
        raise OSError(code, os.strerror(code))

    path = write("old")
    monkeypatch.setattr(step, raise_error)
    with pytest.raises(OSError, match=os.strerror(code)) as raised:
        write_csv(path, [["new"]])
    assert str(path) in describe_error(raised.value)
    assert [(entry.name, entry.read_text()) for entry in path.parent.iterdir()] == [(path.name, "old")]


def test_killed_write_preserves_file(write):
    path = write("old")
    code = (
        "import os, pathlib, sys; from nbgui.paths import write_atomically\n"
        "with write_atomically(pathlib.Path(sys.argv[1])) as new: new.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], cwd=PROJECT_ROOT, check=False).returncode == 9
    assert path.read_text() == "old"


def test_write_rejects_hard_link_to_input(write, tmp_path):
    path, alias = write("old"), tmp_path / "alias.csv"
    alias.hardlink_to(path)
    with pytest.raises(UserError, match="is the input"), write_atomically(alias, inputs=[path]):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_terminated_write_deletes_temporary_file(write):
    path = write("old")
    code = (
        "import pathlib, signal, sys; from nbgui.paths import write_atomically\n"
        "with write_atomically(pathlib.Path(sys.argv[1])) as new: "
        "new.write_text('half'); signal.raise_signal(signal.SIGTERM)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, path], cwd=PROJECT_ROOT, check=False).returncode == -signal.SIGTERM
    )
    assert [(entry.name, entry.read_text()) for entry in path.parent.iterdir()] == [(path.name, "old")]


def test_symlink_loop_raises_os_error(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    with pytest.raises(OSError, match="loop"):
        write_csv(tmp_path / "loop", [["new"]])


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_write_preserves_permissions(write):
    path = write("old")
    path.chmod(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
