import os
import zipfile
from collections import Counter
from io import BytesIO

import pytest
from PIL import Image, ImageOps

from nbgui.digits.collections import collection as collection_module
from nbgui.digits.collections import importing, listing
from nbgui.digits.collections.archive import export_collection
from nbgui.digits.collections.collection import Collection, Drawing
from nbgui.digits.collections.importing import AmbiguousClassLevelError, import_drawings, merge_drawings
from nbgui.digits.collections.listing import contains_labeled_images
from nbgui.digits.images.filters import label_components
from nbgui.errors import UserError
from tests.support.fuzzing import corrupt_bytes, corrupt_zip_member, find_unexpected_errors
from tests.support.samples import PROJECT_ROOT, load_shipped_model
from tests.support.symbols import (
    make_collection,
    make_shape_collection,
    make_shape_drawing,
    make_shape_png,
    make_zip,
    write_shape_images,
    write_shape_tree,
)

RING_PNG = make_shape_png("ring")
PEAK_PNG = make_shape_png("peak")
SPECIAL_NAMES = ["a", "A", "..", ".", "../up", "/abs", "a\\b", "CON", "end.", "?", "%3F", "♥", "日本", "x" * 80]
SPECIAL_NAMES += ["collection.json", "x.zip"]


def import_collection(*paths, **options):
    merge = merge_drawings(Collection("New"), import_drawings(paths, **options))
    return Collection("New").apply_change(merge.change), merge


def encode_image(image, image_format="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def count_labels_and_authors(*paths, **options):
    return Counter((drawing.label, drawing.author) for drawing in import_drawings(paths, **options).drawings)


@pytest.mark.parametrize("is_unpacked", [False, True])
def test_export_round_trip_preserves_names_and_authors(tmp_path, is_unpacked):
    drawings = [make_shape_drawing("ring", seed, name, f"{name}!") for seed, name in enumerate(SPECIAL_NAMES)]
    original = make_collection(drawings, classes=("no drawings",))
    path = tmp_path / "export.zip"
    export_collection(original, path)
    with zipfile.ZipFile(path) as archive:
        member_paths = [name.split("/") for name in archive.namelist()[1:]]
        if is_unpacked:
            path = tmp_path / "unpacked"
            archive.extractall(path)
    assert {len(parts) for parts in member_paths} == {2}
    assert len({parts[0].casefold() for parts in member_paths} - {".", "..", "con", "end.", "?"}) == len(SPECIAL_NAMES)
    imported, merge = import_collection(path)
    assert (imported.classes, set(imported.drawings), merge.notes) == (original.classes, set(drawings), [])


def test_export_round_trip_preserves_unnormalized_drawing(tmp_path):
    drawing = Drawing(bytes([255] * 5).ljust(784, b"\0"), "dash")
    export_collection(make_collection([drawing]), tmp_path / "ana.zip")
    assert import_collection(tmp_path / "ana.zip")[0].drawings == (drawing._replace(author="ana"),)


def test_version_1_export_is_imported_exactly(write):
    drawings = [make_shape_drawing("ring", 0, "0", "ana"), make_shape_drawing("zigzag", 0, "2", "ana")]
    members = {
        f"{drawing.label}/0001.png": encode_image(Image.frombytes("L", (28, 28), drawing.pixels))
        for drawing in drawings
    }
    path = write(make_zip(members), "ana.zip")
    assert contains_labeled_images(path)
    assert list(import_collection(path)[0].drawings) == drawings


def test_version_2_export_is_imported_exactly():
    path = PROJECT_ROOT / "tests/released/fc9054b/symbols/shapes.zip"
    with zipfile.ZipFile(path) as archive:
        expected = {
            Drawing(Image.open(BytesIO(archive.read(name))).tobytes(), name.partition("/")[0], "shapes")
            for name in archive.namelist()[1:]
        }
    collection, merge = import_collection(path)
    assert (set(collection.drawings), len(collection.classes), merge.notes) == (expected, 3, [])


def test_small_unnormalized_image_is_normalized(write):
    image = Image.new("L", (28, 28))
    image.paste(Image.frombytes("L", (28, 28), make_shape_drawing("ring").pixels).resize((16, 16)))
    (drawing,) = import_collection(write(make_zip({"ring/1.png": encode_image(image)}), "a.zip"))[0].drawings
    assert drawing.image[18:].any()


@pytest.mark.parametrize("layout", ["zips", "directory of zips", "zip of zips", "directories", "equal names"])
def test_exports_are_pooled_with_authors_and_without_duplicates(tmp_path, write, layout):
    pool_directory = tmp_path / "pool"
    pool_directory.mkdir()
    paths = [pool_directory / "ana.zip", pool_directory / "ben.zip"]
    export_collection(make_shape_collection([0, 1]), paths[0])
    export_collection(make_shape_collection([1, 2], ["zigzag", "ring"]), paths[1])
    if layout == "directory of zips":
        paths = [pool_directory]
    elif layout == "zip of zips":
        paths = [write(make_zip({f"lab/{path.stem}/drawings.zip": path.read_bytes() for path in paths}), "course.zip")]
    elif layout == "directories":
        for path in paths:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(tmp_path / "all" / path.stem)
        paths = [tmp_path / "all"]
    elif layout == "equal names":
        for path in paths:
            path.with_suffix("").mkdir()
        paths = [path.rename(path.with_suffix("") / "lab.zip") for path in paths]

    collection, merge = import_collection(*paths)
    suffix = "/lab" if layout == "equal names" else ""
    assert collection.class_counts == {"ring": 3, "peak": 2, "cross": 2, "zigzag": 2}
    assert collection.author_counts == {f"ana{suffix}": 6, f"ben{suffix}": 3}
    assert (merge.duplicate_count, merge.notes) == (1, [])
    assert all(map(contains_labeled_images, paths))
    assert merge_drawings(collection, import_drawings(paths)).change.is_empty


def test_zips_are_read_three_deep(write):
    content = make_zip({"ring/1.png": RING_PNG})
    for name in ("fourth", "third", "second"):
        content = make_zip({f"{name}.zip": content, f"{name}/1.png": make_shape_png("peak", len(content))})
    assert sorted(import_drawings([write(content, "first.zip")]).classes) == ["fourth", "second", "third"]


def test_digit_model_removes_specks_only_from_digits(write):
    image = Image.open(BytesIO(make_shape_png("ring"))).resize((60, 90)).convert("L")
    page = ImageOps.expand(image, 60, 255)
    page.paste(0, (160, 10, 165, 15))
    model = load_shipped_model("edges")
    for label, has_speck in (("0", False), ("ring", True)):
        path = write(make_zip({f"{label}/1.png": encode_image(page)}), "lab.zip")
        (drawing,) = import_drawings([path], model=model).drawings
        assert len(label_components(drawing.image > 0.2).areas) == 1 + has_speck


def test_truncated_zip_in_pool_is_skipped(tmp_path, write):
    export_collection(make_shape_collection(), tmp_path / "ben.zip")
    truncated_path = write((tmp_path / "ben.zip").read_bytes()[:900], "ana.zip")
    collection, merge = import_collection(truncated_path, tmp_path / "ben.zip")
    assert (collection.author_counts, merge.notes) == ({"ben": 9}, ["Skipped ana.zip: It is not a complete zip."])


def test_each_tiff_page_is_a_drawing(write):
    pages = [Image.open(BytesIO(RING_PNG)), Image.new("L", (50, 50), 255), Image.open(BytesIO(PEAK_PNG))]
    content = encode_image(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    imported = import_drawings([write(make_zip({"a/scan.tif": content}), "lab.zip")])
    assert imported.file_names == ["lab.zip/a/scan.tif, page 1", "lab.zip/a/scan.tif, page 3"]
    assert len(set(imported.drawings)) == 2
    assert imported.notes == ["Skipped lab.zip/a/scan.tif, page 2: No ink was found in the file, page 2 of 3."]


@pytest.mark.parametrize("layout", ["{author}/{shape}", "{shape}/{author}", "{shape}/{author}/png"])
@pytest.mark.parametrize("image_count", [1, 3])
def test_images_decide_class_level(tmp_path, layout, image_count):
    pairs = [(shape, author) for shape in ("ring", "cross") for author in ("ana", "ben")]
    tree = {layout.format(shape=shape, author=author): shape for shape, author in pairs}
    directory = write_shape_tree(tmp_path / "lab", tree, image_count)
    assert count_labels_and_authors(directory) == dict.fromkeys(pairs, image_count)
    assert len(import_drawings([directory]).notes) == layout.startswith("{shape}")


def test_outer_class_level_with_unique_author_names(tmp_path):
    tree = {"ring/ana": "ring", "ring/ben": "ring", "cross/cleo": "cross", "cross/dan": "cross"}
    imported = import_drawings([write_shape_tree(tmp_path / "lab", tree)])
    assert imported.classes == ["cross", "ring"]
    assert imported.notes == [
        "Judging by the images, the classes are cross, ring (2 classes). "
        "--class-level 2 gives cleo, dan, ana, … (4 classes) instead."
    ]
    assert [choice.levels for choice in imported.other_choices] == [(2,)]


def test_unrelated_directories_with_equal_names_are_separate_classes(tmp_path):
    tree = {"greek/01": "ring", "greek/02": "zigzag", "latin/01": "cross", "latin/02": "peak"}
    directory = write_shape_tree(tmp_path / "alphabets", tree)
    assert import_drawings([directory]).classes == list(tree)
    assert import_drawings([directory], class_levels=[2]).classes == ["01", "02"]


def test_ambiguous_class_level_lists_choices(tmp_path):
    directory = write_shape_tree(tmp_path / "lab", dict.fromkeys(["a/x", "a/y", "b/x", "b/y"], "ring"))
    with pytest.raises(AmbiguousClassLevelError, match="--class-level 1 for a, b") as error:
        import_drawings([directory])
    assert [choice.description for choice in error.value.choices] == [
        "Level 2: x, y (2 classes)",
        "Level 1: a, b (2 classes)",
        "Levels 1 2: a/x, a/y, b/x, … (4 classes)",
    ]
    for choice in error.value.choices:
        assert tuple(import_drawings([directory], class_levels=choice.levels).classes) == choice.classes


def test_opened_paths_are_authors_without_question(tmp_path):
    write_shape_tree(tmp_path, dict.fromkeys(["a/x", "a/y", "b/x", "b/y"], "ring"), image_count=2)
    assert count_labels_and_authors(tmp_path / "a", tmp_path / "b") == {(x, a): 2 for x in "xy" for a in "ab"}


def test_class_level_zero_names_opened_paths(tmp_path):
    write_shape_images(tmp_path)
    assert import_drawings([tmp_path / "ring", tmp_path / "peak"], class_levels=[0]).classes == ["ring", "peak"]
    with pytest.raises(UserError, match="No labeled images"):
        import_drawings([tmp_path], class_levels=[2])


def test_stray_files_are_skipped_with_notes(write):
    strays = {
        "top.png": RING_PNG,
        "lab/screenshot.png": RING_PNG,
        "lab/ring/notes.txt": b"hello",
        "lab/ring/cut.png": RING_PNG[:60],
        "lab/ring/blank.png": encode_image(Image.new("L", (50, 50), 255)),
        "lab/docs/readme.md": b"hello",
        "lab/bad.zip": b"PK",
        "../out/1.png": RING_PNG,
        "lab/peak/same.png": RING_PNG,
    }
    hidden = {"__MACOSX/lab/ring/._1.png": b"x", "lab/ring/.DS_Store": b"x", "lab/ring/Thumbs.db": b"x"}
    images = {"lab/cross/1.png": RING_PNG, "lab\\peak\\1.PNG": PEAK_PNG, "lab/peak/plain": make_shape_png("peak", 1)}
    collection, merge = import_collection(write(make_zip(strays | hidden | images), "lab.zip"))
    assert (collection.classes, collection.class_counts) == (("cross", "peak"), {"cross": 1, "peak": 2})
    assert sorted(note.split(": ")[0] for note in merge.notes) == sorted(f"Skipped lab.zip/{name}" for name in strays)
    assert "already in the class “cross”" in merge.notes[-1]


def test_minority_subdirectory_belongs_to_its_class(tmp_path):
    directory = write_shape_images(tmp_path / "lab", range(3), ["ring"])
    write_shape_images(directory / "ring", [5], ["peak"])
    collection, merge = import_collection(directory)
    assert (collection.class_counts, merge.notes) == ({"ring": 4}, ["The images in lab/ring/peak count as “ring”."])


def test_macos_names_are_normalized(write):
    content = make_zip({"eXX/1.png": RING_PNG, "é/1.png": PEAK_PNG}).replace(b"eXX", "e\u0301".encode())
    assert import_collection(write(content, "mac.zip"))[0].class_counts == {"é": 2}


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and named pipes")
def test_symbolic_links_and_pipes(tmp_path):
    directory = write_shape_images(tmp_path / "lab", names=["ring"])
    (directory / "peak").symlink_to(write_shape_images(tmp_path / "elsewhere", names=["peak"]) / "peak")
    (directory / "ring" / "up").symlink_to(directory)
    (directory / "ring" / "loop.png").symlink_to("loop.png")
    os.mkfifo(directory / "ring" / "pipe.png")
    collection, merge = import_collection(directory)
    assert (collection.class_counts, len(merge.notes)) == ({"peak": 2, "ring": 2}, 2)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (collection_module, "MAX_CLASS_COUNT", "2 classes"),
        (collection_module, "MAX_DRAWING_COUNT", "2 images"),
        (listing, "MAX_FILE_COUNT", "2 files"),
    ],
)
def test_limits_are_checked_before_decoding(tmp_path, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 2)
    monkeypatch.setattr(importing, "load_drawing_pixels", None)
    with pytest.raises(UserError, match=message):
        import_drawings([write_shape_images(tmp_path)])


def test_oversized_member_is_not_unpacked(write, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILE_BYTES", 2**20)
    _, merge = import_collection(write(make_zip({"a/1.png": RING_PNG, "a/2.png": PEAK_PNG + bytes(2**20)}), "big.zip"))
    assert merge.notes == ["Skipped big.zip/a/2.png: It is larger than 1 MiB, the limit for one file."]


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_fuzzed_nested_zip_raises_only_user_errors(tmp_path, compression):
    def use_zip(path):
        contains_labeled_images(path)
        import_drawings([path])

    content = make_zip({"ring/1.png": RING_PNG, "inner.zip": make_zip({"peak/1.png": PEAK_PNG})}, compression)
    assert find_unexpected_errors(tmp_path / "lab.zip", content, use_zip) == {}


@pytest.mark.parametrize("corrupt", [corrupt_bytes, corrupt_zip_member])
def test_fuzzed_export_raises_only_user_errors(tmp_path, corrupt):
    path = tmp_path / "export.zip"
    export_collection(make_collection([make_shape_drawing("ring", author="ana")]), path)
    assert find_unexpected_errors(path, path.read_bytes(), lambda path: import_drawings([path]), corrupt) == {}


def test_other_files_are_not_collections(tmp_path, write):
    workbook = write(make_zip({"[Content_Types].xml": b"", "xl/media/1.png": RING_PNG}), "book.xlsx")
    flat_zip = write(make_zip({"1.png": RING_PNG}), "flat.zip")
    table = write("a,b\n")
    assert not any(map(contains_labeled_images, (workbook, flat_zip, table, tmp_path / "missing")))
    with pytest.raises(UserError, match="subdirectory of images for each class"):
        import_drawings([flat_zip])
    with pytest.raises(UserError, match="neither a directory nor a complete zip"):
        import_drawings([table])
