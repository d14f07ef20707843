"""Download data sets through torchvision.

Its downloads have no timeout, progress or cancellation, and a partly written file corrupts its cache permanently. It
therefore runs in a child process, in a staging directory that replaces the cache only after its files have been read.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
lazy import subprocess

from nbgui.digits.datasets import ImageDataset, load_idx_directory
from nbgui.errors import UserError
from nbgui.paths import USER_DIRECTORIES
from nbgui.progress import ProgressCallback, ignore_progress


class TorchvisionSource(NamedTuple):
    """A class of `torchvision.datasets`, its arguments, and roughly how many bytes its download writes."""

    class_name: str
    arguments: dict[str, str]
    byte_count: float


TORCHVISION_SOURCES = {
    "MNIST": TorchvisionSource("MNIST", {}, 67e6),
    "Fashion-MNIST": TorchvisionSource("FashionMNIST", {}, 86e6),
    "KMNIST": TorchvisionSource("KMNIST", {}, 76e6),
    "EMNIST letters": TorchvisionSource("EMNIST", {"split": "letters"}, 3.3e9),
}
INSTALL_COMMAND = "python app.py install datasets"
DOWNLOAD_TIMEOUT_SECONDS = 60.0  # without a new byte
POLL_INTERVAL_SECONDS = 0.1
DOWNLOAD_SCRIPT = """
import json, sys, torchvision
name, arguments, overrides, root = json.loads(sys.argv[1])
source = getattr(torchvision.datasets, name)
for attribute, value in overrides.items():
    setattr(source, attribute, value)
source(root, download=True, **arguments)
"""


def has_torchvision() -> bool:
    """Return whether torchvision is installed, without importing it."""
    return find_spec("torchvision") is not None


def get_cache_directory(name: str) -> Path:
    """Return the directory that holds the data set `name` once it is downloaded."""
    return USER_DIRECTORIES.user_cache_path / "datasets" / name


def fetch_dataset(
    name: str,
    progress: ProgressCallback = ignore_progress,
    overrides: Mapping[str, object] | None = None,
    timeout: float = DOWNLOAD_TIMEOUT_SECONDS,
) -> ImageDataset:
    """Load a data set from the cache, or download it if the cache is missing or damaged.

    Parameters
    ----------
    name : str
        A key of `TORCHVISION_SOURCES`.
    progress : callable
        Receives the completed fraction, and may raise to cancel the download.
    overrides : mapping, optional
        Attributes to replace on the torchvision class, such as `mirrors`.
    timeout : float
        The download fails after this many seconds without new data.
    """
    cache_directory = get_cache_directory(name)
    with suppress(UserError):
        return load_idx_directory(cache_directory, name)
    if not has_torchvision():
        raise UserError(f"Downloading {name} needs torchvision: run `{INSTALL_COMMAND}`.")
    cache_directory.parent.mkdir(parents=True, exist_ok=True)
    source = TORCHVISION_SOURCES[name]
    with tempfile.TemporaryDirectory(prefix="staging-", dir=cache_directory.parent) as staging_directory:
        _run_download(name, overrides or {}, Path(staging_directory), timeout, progress)
        raw_directory = Path(staging_directory, source.class_name, "raw")
        for path in raw_directory.iterdir():
            if path.suffix in (".gz", ".zip") or source.arguments.get("split", "") not in path.name:
                path.unlink()
        dataset = load_idx_directory(raw_directory, name)
        shutil.rmtree(cache_directory, ignore_errors=True)
        raw_directory.replace(cache_directory)
    return dataset


def _run_download(
    name: str, overrides: Mapping[str, object], directory: Path, timeout: float, progress: ProgressCallback
) -> None:
    source = TORCHVISION_SOURCES[name]
    request = json.dumps([source.class_name, source.arguments, overrides, str(directory)])
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen([sys.executable, "-P", "-c", DOWNLOAD_SCRIPT, request], stdout=log, stderr=log) as child:
            try:
                _monitor_download(child, directory, source.byte_count, timeout, progress)
            finally:
                child.kill()
        if child.returncode:
            log.seek(0)
            last_line = "".join(log.read().decode(errors="replace").strip().splitlines()[-1:])
            raise UserError(f"{name} could not be downloaded. Check the connection and try again. ({last_line})")


def _monitor_download(
    child: subprocess.Popen[bytes], directory: Path, expected_bytes: float, timeout: float, progress: ProgressCallback
) -> None:
    """Report the growth of `directory` until `child` exits, and raise if it stalls for `timeout` seconds."""
    written_bytes = 0
    last_change_time = time.monotonic()
    while child.poll() is None:
        time.sleep(POLL_INTERVAL_SECONDS)
        with suppress(FileNotFoundError):  # torchvision deletes archives after extracting them
            byte_count = sum(path.stat().st_size for path in directory.rglob("*"))
            if byte_count != written_bytes:
                written_bytes = byte_count
                last_change_time = time.monotonic()
        if time.monotonic() - last_change_time > timeout:
            raise UserError(f"The download timed out: no data arrived for {timeout:g} seconds.")
        progress(min(written_bytes / expected_bytes, 0.99))
