"""Corrupt files must give a result or a UserError. Set NBGUI_FUZZ to the number of rounds for a long run."""

import io
import os
import random
import zipfile

from nbgui.errors import UserError

FUZZ_ROUND_COUNT = int(os.environ.get("NBGUI_FUZZ", 40))
FRAGMENTS = [*(bytes([byte]) for byte in b",;\t \n\r\"'.-%#{}[]@09e?\0\xff"), b"1e999", b"null", b"NA", b"\n\n", b"-1"]


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        offset = rng.randrange(min(len(content), rng.choice([40, 400, 10**9])) + 1)
        copied = content[(start := rng.randrange(len(content) + 1)) : start + rng.randrange(40)]
        content[offset : offset + rng.choice([0, 0, 1, 1, 3, 30, 10**9 * (rng.random() < 0.2)])] = rng.choice(
            [rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), copied, b""]
        )
    return bytes(content)


def corrupt_zip_member(content, rng):
    """Return a valid archive with one corrupt member, which passes the archive's checksums."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        corrupted_name = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, corrupt_bytes(old.read(name), rng) if name == corrupted_name else old.read(name))
    return buffer.getvalue()


def find_unexpected_errors(path, content, read_file, corrupt=corrupt_bytes):
    """Return each other exception that `read_file(path)` raises on corrupt copies of a valid file, with its seed."""
    path.write_bytes(content)
    read_file(path)
    errors = {}
    for seed in range(FUZZ_ROUND_COUNT):
        corrupted = corrupt(content, random.Random(seed))
        path.write_bytes(corrupted)
        try:
            read_file(path)
        except UserError:
            pass
        except Exception as error:
            errors.setdefault(repr(error)[:90], (seed, corrupted[:300]))
    return errors
