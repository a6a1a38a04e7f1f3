"""Presents a model's folder in a form that mlx-lm and transformers can read."""

import codecs
import contextlib
import glob
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_HEADERS = ".exo-headers"
_MANIFEST = ".exo-manifest.json"
_TEXT_SUFFIXES = {".json", ".jinja", ".txt"}
_ENCODING_OF_MARK = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@contextlib.contextmanager
def readable(folder: Path) -> Iterator[Path]:
    """The folder itself, or else a temporary one of links and repaired copies.

    Editors on Windows begin a file with a byte-order mark. mlx-lm refuses such a config, ignores
    such a generation config with its end tokens, and puts a template's mark in every prompt.
    It also takes brackets in a folder's path for a pattern, and then finds no weights.

    A shard's folder lacks the weight files of other ranks, without whose names and shapes mlx-lm
    cannot build the model. Each gets a sparse stub with only its header. The stub is
    truncated afterwards, so that reading it is an error and not a tensor of zeros.
    """
    folder = folder.absolute()
    encodings = {path: _marked_encoding(path) for path in folder.iterdir()}
    absent = _absent_weights(folder)
    if not absent and not any(encodings.values()) and glob.escape(str(folder)) == str(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="exo-model-") as scratch:
        for path, encoding in encodings.items():
            if encoding:
                Path(scratch, path.name).write_text(path.read_text(encoding, "replace"), "utf-8")
            else:
                Path(scratch, path.name).symlink_to(path)
        for name, size in absent.items():
            Path(scratch, name).write_bytes((folder / _HEADERS / name).read_bytes())
            os.truncate(Path(scratch, name), size)
        yield Path(scratch)
        for name in absent:
            os.truncate(Path(scratch, name), 0)


def _absent_weights(folder: Path) -> dict[str, int]:
    """The size of each weight file of which the folder has only the header."""
    if not (folder / _MANIFEST).exists():
        return {}
    return {
        file["path"]: file["size"]
        for file in json.loads((folder / _MANIFEST).read_bytes())["files"] or []
        if (folder / _HEADERS / file["path"]).exists() and not (folder / file["path"]).exists()
    }


def _marked_encoding(path: Path) -> str | None:
    if path.suffix not in _TEXT_SUFFIXES or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            start = file.read(len(codecs.BOM_UTF8))
    except OSError:
        return None  # It may be a stray file. If not, its reader will complain.
    return next((name for mark, name in _ENCODING_OF_MARK.items() if start.startswith(mark)), None)
