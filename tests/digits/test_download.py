"""Download through the real torchvision, from a mirror on the loopback address."""

import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from nbgui.digits import download
from nbgui.errors import UserError
from nbgui.progress import JobCancelledError
from tests.support.samples import encode_idx, make_idx_files, require_dependency


def compute_md5(content):
    return hashlib.md5(content).hexdigest()


class MirrorHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path[1:] in self.server.files else 404)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.server.is_stalled:
            self.server.request_received.set()
            self.server.closing.wait()
        else:
            self.wfile.write(self.server.files.get(self.path[1:], b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    require_dependency(download.has_torchvision(), "torchvision")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files = {f"{name}.gz": gzip.compress(content) for name, content in make_idx_files().items()}
        server.is_stalled = False
        server.request_received = threading.Event()
        server.closing = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        resources = [(name, compute_md5(content)) for name, content in server.files.items()]
        server.overrides = {"mirrors": [server.url], "resources": resources}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "first_class"), [("MNIST", "0"), ("Fashion-MNIST", "T-shirt"), ("KMNIST", "o")])
def test_download_is_cached(mirror, name, first_class):
    fractions = []
    dataset = download.fetch_dataset(name, fractions.append, mirror.overrides)
    assert (dataset.classes[0], len(dataset.load_train().labels)) == (first_class, 300)
    assert fractions
    mirror.files.clear()
    assert download.fetch_dataset(name, overrides=mirror.overrides).classes == dataset.classes


@pytest.mark.slow
def test_emnist_letters_are_extracted_from_archive(mirror):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for split in ("train", "test"):
            for kind, array in (("images-idx3", np.zeros((26, 28, 28))), ("labels-idx1", np.arange(1, 27))):
                archive.writestr(f"gzip/emnist-letters-{split}-{kind}-ubyte.gz", gzip.compress(encode_idx(array)))
    mirror.files["gzip.zip"] = buffer.getvalue()
    overrides = {"url": f"{mirror.url}gzip.zip", "md5": compute_md5(buffer.getvalue())}
    assert download.fetch_dataset("EMNIST letters", overrides=overrides).classes[-1] == "Z"


@pytest.mark.slow
def test_truncated_cache_is_replaced(mirror):
    cache_directory = download.get_cache_directory("MNIST")
    cache_directory.mkdir(parents=True)
    for name, content in make_idx_files().items():
        (cache_directory / name).write_bytes(content[:90])
    assert len(download.fetch_dataset("MNIST", overrides=mirror.overrides).load_test().labels) == 100


@pytest.mark.slow
def test_cancellation_and_timeout_leave_no_files(mirror):
    def cancel_after_request(_):
        if mirror.request_received.is_set():
            raise JobCancelledError

    mirror.is_stalled = True
    with pytest.raises(JobCancelledError):
        download.fetch_dataset("MNIST", cancel_after_request, mirror.overrides)
    with pytest.raises(UserError, match="timed out"):
        download.fetch_dataset("MNIST", overrides=mirror.overrides, timeout=1)
    assert not list(download.get_cache_directory("MNIST").parent.iterdir())


@pytest.mark.slow
def test_missing_file_raises(mirror):
    mirror.files.clear()
    with pytest.raises(UserError, match="MNIST could not be downloaded"):
        download.fetch_dataset("MNIST", overrides=mirror.overrides)


def test_missing_torchvision_names_install_command(monkeypatch):
    monkeypatch.setattr(download, "has_torchvision", lambda: False)
    with pytest.raises(UserError, match=r"run `python app\.py install datasets`"):
        download.fetch_dataset("KMNIST")
