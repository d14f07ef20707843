import json
import os
import signal
import subprocess
import sys

import pytest

from nbgui import __version__
from tests.support.samples import IRIS_PATH, PROJECT_ROOT, make_unipen_text, write_idx_directory

NBGUI = [sys.executable, "-m", "nbgui"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["digits", "read", IRIS_PATH], "is not an image"),
        (["digits", "evaluate", "--model", "best"], "neither a model"),
        (["evalute"], "neither a file nor a command"),
    ],
)
def test_user_error_prints_one_line_and_exits_2(cli, arguments, message):
    status, out, error = cli(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.parametrize(("model", "min_correct"), [("textbook", 8427), ("styles", 9800), ("edges", 9900)])
@pytest.mark.slow
def test_shipped_models_reach_documented_accuracy(cli, model, min_correct):
    report = json.loads(cli("digits", "evaluate", "--model", model, "--json")[1])
    assert report["images"] == 10_000
    assert report["correct"] == min_correct if model == "textbook" else report["correct"] >= min_correct


@pytest.mark.slow
def test_digits_train_is_seeded(cli, tmp_path, write):
    sources = (
        "--mnist",
        write_idx_directory(tmp_path / "idx"),
        "--pen",
        write(make_unipen_text(), "pen.tra"),
        "--model",
        "edges",
    )
    for directory in "ab":
        assert cli("digits", "train", *sources, "-o", tmp_path / directory)[0] == 0
    assert (tmp_path / "a/edges.npz").read_bytes() == (tmp_path / "b/edges.npz").read_bytes()


def test_version_option():
    assert subprocess.check_output([*NBGUI, "--version"], text=True, cwd=PROJECT_ROOT) == f"nbgui {__version__}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes and signals")
@pytest.mark.parametrize("ending", ["pipe", "interrupt"])
@pytest.mark.slow
def test_broken_pipe_and_interrupt_exit_silently(cli, write, tmp_path, ending):
    header, rows = IRIS_PATH.read_text().split("\n", 1)
    cli("train", IRIS_PATH, "-o", tmp_path / "m.json")
    command = [*NBGUI, "predict", tmp_path / "m.json", write(f"{header}\n{rows * 300}")]

    def restore_sigint():  # a test run started in the background ignores it, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, cwd=PROJECT_ROOT, preexec_fn=restore_sigint) as child:
        child.stdout.readline()
        if ending == "pipe":
            child.stdout.close()
        else:
            child.send_signal(signal.SIGINT)
            child.stdout.read()
        assert (child.stderr.read(), child.wait()) == (b"", 141 if ending == "pipe" else 130)


@pytest.mark.skipif(sys.platform != "linux", reason="only X11 can be absent")
def test_missing_display_is_user_error():
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    result = subprocess.run(NBGUI, env=environment, capture_output=True, text=True, cwd=PROJECT_ROOT, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "install" in result.stderr
