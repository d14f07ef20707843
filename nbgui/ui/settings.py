"""The settings file. One that a newer nbgui wrote is never modified: changes then last until the program exits."""

from pathlib import Path

import msgspec
from PySide6.QtCore import QSettings

from nbgui.paths import USER_DIRECTORIES

SETTINGS_VERSION = 2
MAX_REMEMBERED_FILES = 50

_session_values: dict[tuple[str, str], object] = {}  # by file name and key, in place of a newer file's values


def read_setting(key: str) -> object:
    """Return the value of `key`, or None if it is not set. Numbers and flags may be returned as strings."""
    settings = _open_settings()
    return _session_values.get((settings.fileName(), key)) if _has_newer_version(settings) else settings.value(key)


def write_settings(**values: object) -> None:
    """Store `values` under their keyword names."""
    settings = _open_settings()
    is_read_only = _has_newer_version(settings)
    for key, value in {"version": SETTINGS_VERSION, **values}.items():
        if is_read_only:
            _session_values[settings.fileName(), key] = value
        else:
            settings.setValue(key, value)


class SettingsStore:
    """Typed values that persist between runs: anything that msgspec can encode as JSON."""

    def __init__(self) -> None:
        self.is_paused = False  # during a lesson, whose choices are not the user's

    def load_value[T](self, key: str, value_type: type[T]) -> T | None:
        """Return the value stored under `key`, or None if there is none or it is not a valid `value_type`."""
        try:
            return msgspec.json.decode(str(read_setting(f"remembered/{key}")), type=value_type)
        except msgspec.DecodeError:
            return None

    def store_value(self, key: str, value: object) -> None:
        """Store `value` under `key`, unless the store is paused."""
        if not self.is_paused:
            write_settings(**{f"remembered/{key}": msgspec.json.encode(value).decode()})

    def load_file_value[T](self, path: Path, key: str, value_type: type[T]) -> T | None:
        """Return the value stored under `key` for the user's file `path`, or None."""
        try:
            return msgspec.convert(self._load_values_by_file(key).get(_get_file_key(path)), value_type)
        except msgspec.ValidationError:
            return None

    def store_file_value(self, path: Path, key: str, value: object) -> None:
        """Store `value` under `key` for `path`, evicting the least recently stored file past the limit."""
        values_by_file = self._load_values_by_file(key)
        values_by_file.pop(_get_file_key(path), None)
        values_by_file[_get_file_key(path)] = value
        self.store_value(key, dict(list(values_by_file.items())[-MAX_REMEMBERED_FILES:]))

    def _load_values_by_file(self, key: str) -> dict[str, object]:
        return self.load_value(key, dict[str, object]) or {}


def _open_settings() -> QSettings:
    return QSettings(str(USER_DIRECTORIES.user_config_path / "settings.ini"), QSettings.Format.IniFormat)


def _has_newer_version(settings: QSettings) -> bool:
    version = settings.value("version", SETTINGS_VERSION, type=int)
    return isinstance(version, int) and version > SETTINGS_VERSION


def _get_file_key(path: Path) -> str:
    """Return `path` as a URI, because a file name need not be valid Unicode."""
    return path.absolute().as_uri()
