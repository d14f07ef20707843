"""Import directories and zips of images as drawings, and merge them into a collection."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from nbgui.digits.collections.archive import MANIFEST_FILE_NAME, decode_manifest, read_normalized_png
from nbgui.digits.collections.class_levels import AmbiguousClassLevelError as AmbiguousClassLevelError
from nbgui.digits.collections.class_levels import (
    ClassLevelChoice,
    choose_class_levels,
    find_class_directories,
    format_directory_name,
    list_choices,
    name_authors,
)
from nbgui.digits.collections.collection import (
    MAX_NAME_LENGTH,
    Collection,
    CollectionChange,
    Drawing,
    check_limits,
    encode_pixels,
    normalize_name,
    rasterize_symbol,
)
from nbgui.digits.collections.listing import DirectoryPath, FileLister, ListedFile
from nbgui.digits.images.loading import UNCROPPED_DECODED_SIZE, count_pages, load_image
from nbgui.digits.model import DigitModel
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
lazy from nbgui.digits.images.extraction import extract_symbol_strokes
lazy from nbgui.digits.images.recognition import recognize_image

POOLED_NAME = "Pooled drawings"
SAMPLE_IMAGE_COUNT = 4  # per directory, for choosing the class level


@dataclass
class ImportedDrawings:
    """The result of an import, which may contain duplicates."""

    classes: list[str] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)
    file_names: list[str] = field(default_factory=list)  # the source of each drawing
    notes: list[str] = field(default_factory=list)  # a line for each skipped file and each guess
    other_choices: tuple[ClassLevelChoice, ...] = ()  # the alternatives, if the images decided the class level

    def record_skipped_file(self, file_name: str, reason: str | Exception) -> None:
        """Add a note that a file was skipped."""
        message = getattr(reason, "strerror", None) or str(reason)
        self.notes.append(f"Skipped {file_name}: {message[:1].upper()}{message[1:]}")


@dataclass(frozen=True)
class MergeResult:
    """The change that adds imported drawings to a collection."""

    change: CollectionChange
    duplicate_count: int
    notes: list[str]


class _LabeledFile(NamedTuple):
    file: ListedFile
    label: str
    source: DirectoryPath  # the directory without the levels that name the class


def import_drawings(
    paths: Sequence[Path],
    progress: ProgressCallback = ignore_progress,
    *,
    class_levels: Sequence[int] = (),
    model: DigitModel | None = None,
) -> ImportedDrawings:
    """Read each image in directories and zips as a drawing, labeled by its directory.

    Parameters
    ----------
    paths
        The directories and zips.
    progress
        Receives the fraction of the images that has been decoded.
    class_levels
        The directory levels that name the class. By default they are inferred.
    model
        The model that will classify the drawings. If it reads numbers and has every class, ruled lines and specks are
        removed from the images.

    Raises
    ------
    AmbiguousClassLevelError
        If `class_levels` is empty and cannot be inferred.
    UserError
        If there is no readable image, or a limit is exceeded.
    """
    with ExitStack() as exit_stack:
        importer = _Importer(list(FileLister(exit_stack, progress).list_files(paths)), progress)
        imported = importer.import_files(class_levels, model)
    if not imported.drawings:
        raise UserError(
            f"No labeled images were found in {', '.join(path.name for path in paths)}. A collection is a directory "
            f"or a zip with a subdirectory of images for each class. {' '.join(imported.notes[:1])}".rstrip()
        )
    return imported


def merge_drawings(collection: Collection, imported: ImportedDrawings) -> MergeResult:
    """Plan to add the new drawings to `collection`. An image that is already present keeps its class and author."""
    labels = dict(collection.labels)
    notes = list(imported.notes)
    new_drawings = []
    duplicate_count = 0
    for drawing, file_name in zip(imported.drawings, imported.file_names, strict=True):
        existing_label = labels.get(drawing.pixels)
        if existing_label is None:
            labels[drawing.pixels] = drawing.label
            new_drawings.append(drawing)
        elif existing_label == drawing.label:
            duplicate_count += 1
        else:
            notes.append(f"Skipped {file_name}: The same image is already in the class “{existing_label}”.")
    return MergeResult(collection.plan_addition(new_drawings, imported.classes), duplicate_count, notes)


def suggest_collection_name(paths: Sequence[Path]) -> str:
    """Return a name for the collection that is imported from `paths`."""
    path = paths[0].resolve()
    name = normalize_name(path.name if path.is_dir() else path.stem)[:MAX_NAME_LENGTH]
    return name if name and len(paths) == 1 else POOLED_NAME


def load_drawing_pixels(file: IO[bytes], name: str, model: DigitModel | None = None, page_index: int = 0) -> bytes:
    """Decode one page of an image file as one normalized symbol.

    An image that is already normalized is taken unchanged. If `model` reads numbers, ruled lines and specks are
    removed as in `recognize_image`. `name` identifies the file in error messages.
    """
    if (pixels := read_normalized_png(file)) is not None:
        return pixels
    image = load_image(file, name, page_index, UNCROPPED_DECODED_SIZE)
    if model is None or not model.reads_numbers:
        return encode_pixels(rasterize_symbol(extract_symbol_strokes(image)))
    page = recognize_image(model, image)
    if len(page.characters) == 1:
        return encode_pixels(page.characters[0].prediction.image)
    return encode_pixels(rasterize_symbol(page.strokes))


class _Importer:
    """Labels and decodes the listed files."""

    def __init__(self, files: Sequence[ListedFile], progress: ProgressCallback) -> None:
        self._progress = progress
        self._result = ImportedDrawings()
        self._exported_classes: dict[DirectoryPath, str] = {}  # from manifests
        self._exported_authors: dict[tuple[DirectoryPath, str], str] = {}  # by export directory and file name
        self._sampled_pixels: dict[ListedFile, bytes] = {}  # first pages, decoded to choose the class level
        self._files = []
        for file in files:
            if file.error:
                self._result.record_skipped_file(file.display_path, file.error)
            elif file.name == MANIFEST_FILE_NAME:
                self._read_manifest(file)
            else:
                self._files.append(file)
        nested_files = [file for file in self._files if not file.is_top_level]
        image_files = [file for file in nested_files if file.has_image_suffix] or nested_files
        self._class_directories = find_class_directories(file.directory for file in image_files)

    def import_files(self, class_levels: Sequence[int], model: DigitModel | None) -> ImportedDrawings:
        result = self._result
        labeled_files = self._label_files(class_levels or self._infer_class_levels())
        labels = {labeled_file.label for labeled_file in labeled_files}
        check_limits(class_count=len(labels.union(self._exported_classes.values())))
        if model and not (model.reads_numbers and labels <= set(model.classes)):
            model = None
        authors = name_authors(labeled_file.source for labeled_file in labeled_files)
        for ordinal, (file, label, source) in enumerate(labeled_files, 1):
            author = self._exported_authors.get((file.directory[:-1], file.name), authors[source])
            for file_name, pixels in self._decode_pages(file, model).items():
                result.drawings.append(Drawing(pixels, label, author))
                result.file_names.append(file_name)
            self._progress(ordinal / len(labeled_files))
        drawing_labels = [drawing.label for drawing in result.drawings]
        result.classes = list(dict.fromkeys([*self._exported_classes.values(), *drawing_labels]))
        return result

    def _read_manifest(self, file: ListedFile) -> None:
        try:
            manifest = decode_manifest(file.read_bytes())
        except (UserError, OSError) as error:
            self._result.record_skipped_file(file.display_path, error)
            return
        for directory_name, name in manifest.classes.items():
            if label := normalize_name(name):
                self._exported_classes[*file.directory, normalize_name(directory_name)] = label
        for file_name, author in manifest.authors.items():
            self._exported_authors[file.directory, file_name] = normalize_name(author)

    def _infer_class_levels(self) -> tuple[int, ...]:
        """Return the levels that name the class, or () for the innermost class directories."""
        if self._exported_classes or not self._class_directories:
            return ()
        files_by_directory = defaultdict(list)
        for file in self._files:
            if not file.is_top_level and file.directory in self._class_directories:
                files_by_directory[self._class_directories[file.directory]].append(file)
        directories = list(files_by_directory)
        choices = list_choices(directories)
        check_limits(class_count=min(len(choice.classes) for choice in choices))
        choice = choose_class_levels(
            directories, choices, lambda directory: self._load_sample(files_by_directory[directory])
        )
        self._result.other_choices = tuple(other for other in choices if other is not choice)
        if choice is choices[0]:
            return ()
        self._result.notes.insert(
            0,
            f"Judging by the images, the classes are {choice.summary}. "
            f"--class-level {choices[0].option_value} gives {choices[0].summary} instead.",
        )
        return choice.levels

    def _load_sample(self, files: Sequence[ListedFile]) -> list[bytes]:
        self._progress(0)  # allows cancellation
        sample = []
        for file in files[:: max(len(files) // SAMPLE_IMAGE_COUNT, 1)][:SAMPLE_IMAGE_COUNT]:
            try:
                self._sampled_pixels[file] = load_drawing_pixels(BytesIO(file.read_bytes()), file.name)
            except UserError, OSError:
                continue  # reported when the file is imported
            sample.append(self._sampled_pixels[file])
        return sample

    def _label_files(self, class_levels: Sequence[int]) -> list[_LabeledFile]:
        """Label the files that are in a class directory, and record the others as skipped."""
        labels: dict[tuple[DirectoryPath, bool], tuple[str, DirectoryPath]] = {}
        labeled_files = []
        for file in self._files:
            key = file.directory, file.is_top_level
            if key not in labels:
                labels[key] = self._label_directory(*key, class_levels)
            label, source = labels[key]
            if label:
                labeled_files.append(_LabeledFile(file, label, source))
            else:
                self._result.record_skipped_file(file.display_path, "It is not in a class's directory of images.")
        return labeled_files

    def _label_directory(
        self, directory: DirectoryPath, is_top_level: bool, class_levels: Sequence[int]
    ) -> tuple[str, DirectoryPath]:
        """Return the label and the source of the files in `directory`. The label is empty if they are strays."""
        levels = class_levels or (-1,)
        path = directory
        if min(levels) < 0:
            path = () if is_top_level else self._class_directories.get(directory, ())
        if not all(-len(path) <= level < len(path) for level in levels):
            return "", ()
        indices = [level % len(path) for level in levels]
        label = "/".join(
            self._exported_classes.get((*path[:index], normalize_name(path[index])))
            or format_directory_name(path[index])
            for index in indices
        )
        if label and path != directory:
            self._result.notes.append(f"The images in {'/'.join(directory)} count as “{label}”.")
        return label, tuple(name for index, name in enumerate(path) if index not in indices)

    def _decode_pages(self, file: ListedFile, model: DigitModel | None) -> dict[str, bytes]:
        """Return the pixels of each readable page by its display name, and record the others as skipped."""
        try:
            stream = BytesIO(file.read_bytes())
            page_count = count_pages(stream, "the file")
        except (UserError, OSError) as error:
            self._result.record_skipped_file(file.display_path, error)
            return {}
        pages = {}
        for page_index in range(page_count):
            name = file.display_path if page_count == 1 else f"{file.display_path}, page {page_index + 1}"
            sampled_pixels = self._sampled_pixels.get(file) if page_index == 0 and model is None else None
            try:
                pages[name] = sampled_pixels or load_drawing_pixels(stream, "the file", model, page_index)
            except UserError as error:
                self._result.record_skipped_file(name, error)
        return pages
