"""List the files in directories and nested zips, without decoding any or unpacking to disk."""

import lzma
import os
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

from nbgui.digits.collections.collection import MAX_DRAWING_COUNT, check_limits
from nbgui.digits.images.loading import IMAGE_SUFFIXES
from nbgui.errors import UserError
from nbgui.formatting import get_natural_sort_key
from nbgui.progress import ProgressCallback, ignore_progress

MAX_FILE_COUNT = 2 * MAX_DRAWING_COUNT  # images, other files and directories
MAX_FILE_BYTES = 2**28  # of one image, or of a zip inside another
MAX_NESTED_ZIP_BYTES = 2**30  # of all nested zips, which are held in memory
MAX_ZIP_DEPTH = 3  # students' zips, in a course site's zip, in one more
PROBE_FILE_COUNT = 3000  # files that `contains_labeled_images` examines
ZIP_UTF8_FLAG = 0x800
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)
INVALID_ZIP_REASON = "It is not a complete zip."
SYSTEM_FILE_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
DOCUMENT_MARKER_NAMES = ("[Content_Types].xml", "mimetype")  # office documents are zips too

# The name of the opened directory or zip, then the names below it. A nested zip counts as a directory.
type DirectoryPath = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ListedFile:
    """A file in a directory or a zip."""

    directory: DirectoryPath
    name: str
    read_bytes: Callable[[], bytes] = bytes
    is_top_level: bool = False  # directly in a zip or in the opened directory
    error: str = ""  # why the file cannot be read, if that is known from the listing

    @property
    def display_path(self) -> str:
        """The path for messages."""
        return "/".join((*self.directory, self.name))

    @property
    def has_image_suffix(self) -> bool:
        """Whether the name is that of an image file."""
        return self.name.lower().endswith(IMAGE_SUFFIXES)


class FileLister:
    """Lists files within the limits of a collection. Their zips stay open until `exit_stack` is closed."""

    def __init__(self, exit_stack: ExitStack, progress: ProgressCallback = ignore_progress) -> None:
        self._exit_stack = exit_stack
        self._progress = progress
        self._visited_directories: set[str] = set()
        self._file_count = 0
        self._image_count = 0
        self._nested_zip_bytes = 0

    def list_files(self, paths: Sequence[Path]) -> Iterator[ListedFile]:
        """Yield the visible files in each of `paths`, in natural order. An unreadable zip has its `error` set."""
        name_counts = Counter(path.resolve().name for path in paths)
        for path in paths:
            path.stat()  # raises an error that names a missing path
            resolved_path = path.resolve()
            name = resolved_path.name
            if name_counts[name] > 1:
                name = f"{resolved_path.parent.name}/{name}"
            if path.is_dir():
                yield from self._list_directory(path, (name,), is_top_level=True)
                continue
            try:
                archive = self._exit_stack.enter_context(zipfile.ZipFile(path if path.is_file() else BytesIO()))
            except PermissionError:
                raise
            except ZIP_ERRORS:
                if len(paths) == 1:
                    raise UserError(f"{path.name} is neither a directory nor a complete zip.") from None
                yield ListedFile((), name, error=INVALID_ZIP_REASON)
            else:
                yield from self._list_zip(archive, (name,), zip_depth=1)

    def _list_directory(
        self, path: Path, directory: DirectoryPath, *, is_top_level: bool = False
    ) -> Iterator[ListedFile]:
        real_path = os.path.realpath(path)
        if real_path in self._visited_directories:  # symbolic links can form a cycle
            return
        self._visited_directories.add(real_path)
        try:
            with os.scandir(path) as scanner:
                entries = list(islice(scanner, MAX_FILE_COUNT + 1))
        except OSError as error:
            if is_top_level:
                raise
            yield ListedFile(directory[:-1], directory[-1], error=f"{error.strerror}.")
            return
        self._check_limits([entry.name for entry in entries])
        for entry in sorted(entries, key=lambda entry: get_natural_sort_key(entry.name)):
            if _is_hidden(entry.name):
                continue
            if _is_directory(entry):
                yield from self._list_directory(Path(entry), (*directory, entry.name))
            else:
                file = ListedFile(directory, entry.name, partial(_read_file, entry.path), is_top_level)
                yield from self._expand_zip(file, zip_depth=0)

    def _list_zip(self, archive: zipfile.ZipFile, directory: DirectoryPath, zip_depth: int) -> Iterator[ListedFile]:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
        self._check_limits([member.filename.rpartition("/")[2] for member in members])
        for member in sorted(members, key=lambda member: get_natural_sort_key(member.filename)):
            parts = _split_member_path(member)
            if ".." in parts:
                yield ListedFile(directory, "/".join(parts), error="Its path leads out of the zip.")
            elif parts and not any(map(_is_hidden, parts)):
                read_bytes = partial(_read_member, archive, member)
                file = ListedFile((*directory, *parts[:-1]), parts[-1], read_bytes, is_top_level=len(parts) == 1)
                yield from self._expand_zip(file, zip_depth)

    def _expand_zip(self, file: ListedFile, zip_depth: int) -> Iterator[ListedFile]:
        """Yield the members of `file` if it is a zip, and otherwise the file itself."""
        if not is_zip_name(file.name) or zip_depth >= MAX_ZIP_DEPTH:
            yield file
            return
        try:
            content = file.read_bytes()
            archive = self._exit_stack.enter_context(zipfile.ZipFile(BytesIO(content)))
        except ZIP_ERRORS as error:
            reason = str(error) if isinstance(error, UserError) else INVALID_ZIP_REASON
            yield ListedFile(file.directory, file.name, error=reason)
            return
        self._nested_zip_bytes += len(content)
        if self._nested_zip_bytes > MAX_NESTED_ZIP_BYTES:
            raise UserError(f"The nested zips exceed the limit of {MAX_NESTED_ZIP_BYTES >> 30} GiB. Unpack them first.")
        yield from self._list_zip(archive, (*file.directory, file.name), zip_depth + 1)

    def _check_limits(self, new_names: list[str]) -> None:
        self._progress(0)  # allows cancellation
        self._file_count += len(new_names)
        self._image_count += sum(name.lower().endswith(IMAGE_SUFFIXES) and not _is_hidden(name) for name in new_names)
        check_limits(drawing_count=self._image_count)
        if self._file_count > MAX_FILE_COUNT:
            raise UserError(f"A collection can be read from at most {MAX_FILE_COUNT:,} files, got more.")


def contains_labeled_images(path: Path) -> bool:
    """Return whether `path` is a directory or zip with images in subdirectories, judging by the first files."""
    try:
        if not path.is_dir() and not (path.is_file() and zipfile.is_zipfile(path)):
            return False
        with ExitStack() as exit_stack:
            files = list(islice(FileLister(exit_stack).list_files([path]), PROBE_FILE_COUNT))
    except UserError, OSError:
        return False
    if any(file.is_top_level and file.name in DOCUMENT_MARKER_NAMES for file in files):
        return False
    return any(file.has_image_suffix and not file.is_top_level and not file.error for file in files)


def is_zip_name(name: str) -> bool:
    """Return whether `name` has the suffix of a zip."""
    return name.lower().endswith(".zip")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FILE_NAMES


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a symbolic link to itself, which is reported when it is read
        return False


def _split_member_path(member: zipfile.ZipInfo) -> DirectoryPath:
    name = member.filename
    if not member.flag_bits & ZIP_UTF8_FLAG:  # macOS and Linux write UTF-8 without setting the flag
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:
            name = member.filename
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def _read_file(file_path: str) -> bytes:
    path = Path(file_path)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError("It is not a regular file.")
    _check_size(status.st_size)
    return path.read_bytes()


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    _check_size(member.file_size)
    try:
        with archive.open(member) as file:
            return file.read(member.file_size)
    except ZIP_ERRORS:
        raise UserError("It is damaged in the zip, or needs a password.") from None


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise UserError(f"It is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for one file.")
