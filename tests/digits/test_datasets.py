import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nbgui.digits.datasets import DIGIT_CLASSES, load_idx_directory, read_idx, write_bundle
from nbgui.errors import UserError
from tests.support.fuzzing import find_unexpected_errors
from tests.support.samples import encode_idx, load_mnist_test, write_idx_directory


def write_emnist(directory, split_name, labels):
    """Write an EMNIST split whose stored images have one pixel on, at row 3 and column 20."""
    images = np.zeros((len(labels), 28, 28))
    images[:, 3, 20] = 255
    for part in ("train", "test"):
        (directory / f"emnist-{split_name}-{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(encode_idx(images)))
        (directory / f"emnist-{split_name}-{part}-labels-idx1-ubyte").write_bytes(encode_idx(labels))


def test_fashion_mnist_is_identified_by_labels(tmp_path):
    directory = write_idx_directory(tmp_path / "data")
    assert load_idx_directory(directory).classes == DIGIT_CLASSES
    labels = np.r_[9, 0, 0, 3, 0, 2, 7, 2, 5, 5, np.arange(290) % 10]
    (directory / "train-labels-idx1-ubyte").write_bytes(encode_idx(labels))
    dataset = load_idx_directory(directory)
    assert (dataset.name, dataset.classes[9]) == ("Fashion-MNIST", "Boot")


def test_torchvision_raw_directory_is_identified_by_parent(tmp_path):
    assert load_idx_directory(write_idx_directory(tmp_path / "FashionMNIST" / "raw")).classes[1] == "Trouser"


def test_macos_metadata_is_ignored_and_gzip_is_detected_by_content(tmp_path):
    for path in list(write_idx_directory(tmp_path).iterdir()):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert_array_equal(load_idx_directory(tmp_path).load_train().labels, load_mnist_test().labels[:300])


@pytest.mark.parametrize(
    ("split_name", "labels", "expected_classes"),
    [
        ("digits", np.arange(10), "0123456789"),
        ("letters", np.arange(1, 27), "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
        ("balanced", np.arange(47), "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabdefghnqrt"),
    ],
)
def test_emnist_is_transposed_and_has_character_classes(tmp_path, split_name, labels, expected_classes):
    write_emnist(tmp_path, split_name, labels)
    dataset = load_idx_directory(tmp_path)
    test = dataset.load_test()
    assert dataset.name == f"EMNIST {split_name}"
    assert "".join(dataset.classes[label] for label in test.labels) == expected_classes
    assert np.argwhere(test.pixels[0]).tolist() == [[20, 3]]


def test_letters_in_path_does_not_imply_emnist(tmp_path):
    dataset = load_idx_directory(write_idx_directory(tmp_path / "greek-letters"))
    assert dataset.name == "greek-letters"
    assert_array_equal(dataset.load_train().binarize_pixels(200), load_mnist_test().pixels[:300])


@pytest.mark.parametrize(
    ("file_name", "array", "message"),
    [
        ("train-images-idx3-ubyte", np.zeros((300, 8, 9)), "must be 28×28, got 8×9"),
        ("train-images-idx3-ubyte", np.zeros(300), "not an IDX file of images"),
        ("train-labels-idx1-ubyte", np.arange(299) % 10, "has 300 images, but train-labels-idx1-ubyte 299 labels"),
        ("train-labels-idx1-ubyte", np.zeros(300), "at least 2 classes"),
        ("t10k-labels-idx1-ubyte", np.full(100, 12), "test label 12"),
    ],
)
def test_inconsistent_files_raise(tmp_path, file_name, array, message):
    (write_idx_directory(tmp_path) / file_name).write_bytes(encode_idx(array))
    with pytest.raises(UserError, match=message):
        load_idx_directory(tmp_path)


def test_corrupted_idx_file_raises_only_user_errors(tmp_path):
    content = encode_idx(np.ones((2, 28, 28)))
    assert find_unexpected_errors(tmp_path / "images", content, lambda path: read_idx(path, (28, 28))) == {}


def test_bundle_holds_one_bit_per_pixel(tmp_path):
    write_bundle(load_idx_directory(write_idx_directory(tmp_path / "data")), tmp_path / "bundle.npz")
    with np.load(tmp_path / "bundle.npz") as bundle:
        assert_array_equal(np.unpackbits(bundle["test_bits"]), load_mnist_test().pixels[300:400].ravel())
