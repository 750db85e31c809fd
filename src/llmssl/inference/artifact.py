"""The model directory: its files, its manifest, and checksummed reads and atomic writes."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..errors import InputError, format_list
from ..utils.files import FILE_BROWSER_METADATA, check_writable, copy_permissions, write_atomically

FORMAT = "llmssl-model"
FORMAT_VERSION, MIN_FORMAT_VERSION = 6, 3
MANIFEST = "manifest.json"
REPORT, PAGE = "report.json", "report.html"
FINGERPRINTS, GUARANTEES = "seen.npz", "guarantees.json"
GRAPH, TOKENIZER, WEIGHTS = "model.onnx", "tokenizer.json", "weights.safetensors"

Files = dict[str, bytes]  # content by file name


def encode_json(content: Any) -> bytes:
    return json.dumps(content, indent=1, ensure_ascii=False, default=str).encode() + b"\n"


def add_manifest(files: Files, description: dict[str, Any]) -> Files:
    """Return `files` plus a manifest of the format, the keys of `description` and the checksums.

    `description` may override `format` and `format_version`.
    """
    checksums = {name: sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **description}
    return {**files, MANIFEST: encode_json({**manifest, "files": checksums})}


def make_retraining_error(limitation: str) -> InputError:
    """`limitation` is a verb phrase that states what a model of an earlier format cannot do."""
    return InputError(
        f"This model is from an earlier llmssl, and {limitation}. Retrain it, with its training "
        "data as FILE:\nllmssl train FILE --from MODEL -o MODEL"
    )


def read_manifest(directory: Path, format_name: str = FORMAT) -> dict[str, Any]:
    """Raise InputError unless `directory` contains a model of a supported format version."""
    if not directory.is_dir():
        raise InputError(f"There is no model directory at {directory}. `llmssl train` creates one.")
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        is_model = manifest["format"] == format_name and isinstance(manifest["files"], dict)
        version = int(manifest["format_version"])
    except OSError, ValueError, KeyError, TypeError:
        is_model = False
    if not is_model:
        raise InputError(f"{directory} is not a model: its {MANIFEST} is missing or damaged.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{directory} has format version {version}, and this llmssl reads up to "
            f"{FORMAT_VERSION}. Upgrade llmssl."
        )
    if format_name == FORMAT and version < MIN_FORMAT_VERSION:
        raise InputError(f"{directory} has the unreleased format version {version}. Retrain it.")
    return manifest


def read_files(directory: Path, manifest: dict[str, Any], names: Iterable[str]) -> Files:
    """Read those of `names` that `manifest` lists, and verify their checksums."""
    checksums = manifest["files"]
    if missing := [n for n in checksums if Path(n).name != n or not (directory / n).is_file()]:
        raise InputError(
            f"The model {directory} lacks {format_list(missing)}. Copy the whole directory."
        )
    files = {name: (directory / name).read_bytes() for name in sorted(checksums.keys() & names)}
    if damaged := [name for name in files if sha256(files[name]).hexdigest() != checksums[name]]:
        raise InputError(
            f"{directory / damaged[0]} is damaged. Copy the model again, or retrain it."
        )
    return files


def check_output_directory(directory: Path, format_name: str = FORMAT) -> None:
    """Raise InputError unless `directory` is new, is empty, or has only a model of that format."""
    check_writable(directory)
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{directory} is a file, and a model is a directory. Choose another name.")
    if directory.resolve() == Path.cwd():
        raise InputError("The model cannot replace the working directory. Try -o model.")
    replaceable = set(FILE_BROWSER_METADATA)
    with suppress(InputError):
        replaceable |= {MANIFEST, *read_manifest(directory, format_name)["files"]}
    if unrelated := sorted({entry.name for entry in directory.iterdir()} - replaceable):
        kind = "a model" if format_name == FORMAT else "an export"
        raise InputError(
            f"{directory} contains files that are not part of {kind}: "
            f"{format_list(unrelated, 5)}. Move them, or choose another directory."
        )


def write_model_directory(files: Files, directory: Path, format_name: str = FORMAT) -> None:
    """Replace `directory` with `files`. If that fails, the previous model stays intact."""
    check_output_directory(directory, format_name)
    directory = directory.resolve()
    _restore_backup(directory)
    backup = _get_backup_path(directory)
    try:
        with write_atomically(directory) as draft:
            draft.mkdir()
            for name, content in files.items():
                (draft / name).write_bytes(content)
                # A file that the previous model lacks gets the permissions of its manifest.
                previous_name = name if (directory / name).exists() else MANIFEST
                copy_permissions(directory / previous_name, draft / name)
            copy_permissions(directory, draft)
            shutil.rmtree(backup, ignore_errors=True)
            if directory.exists():
                directory.rename(backup)
    finally:
        _restore_backup(directory)
    shutil.rmtree(backup, ignore_errors=True)


def resolve_model_directory(directory: Path) -> Path:
    """Return the backup if `write_model_directory` is, or was killed, between its two renames."""
    backup = _get_backup_path(directory)
    return backup if not directory.exists() and backup.is_dir() else directory


def _get_backup_path(directory: Path) -> Path:
    return directory.parent / f".{directory.name}.old"


def _restore_backup(directory: Path) -> None:
    if (current := resolve_model_directory(directory)) != directory:
        current.rename(directory)
