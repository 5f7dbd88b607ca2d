"""Small files (policies, reports) at a local path, on a volume or at an object store's URI."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import fs

from spark_derand.errors import SettingsError

Location = str | os.PathLike[str]


def locate(location: Location) -> tuple[fs.FileSystem, str]:
    text = os.fspath(location)
    if text.startswith("dbfs:/"):  # Databricks mounts these on the driver.
        path = "/" + text.removeprefix("dbfs:").lstrip("/")
        text = path if path.startswith("/Volumes/") else f"/dbfs{path}"
    if "://" not in text and not text.startswith("file:/"):
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text))
    return fs.FileSystem.from_uri(text.replace("s3a://", "s3://", 1))


@contextmanager
def _reported(action: str, location: Location) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise SettingsError(f"Cannot {action} {os.fspath(location)}: {error}. Check the path.") from None


def exists(location: Location) -> bool:
    with _reported("look for", location):
        system, path = locate(location)
        return system.get_file_info(path).type != fs.FileType.NotFound


def read(location: Location, most: int) -> bytes:
    """The file, or its first `most` + 1 bytes, which tell the caller that it is too long."""
    with _reported("read", location):
        system, path = locate(location)
        with system.open_input_file(path) as stream:
            return stream.read(min(stream.size(), most + 1))


def write(location: Location, text: str) -> None:
    """All or nothing."""
    with _reported("write", location):
        system, path = locate(location)
        # An object store shows an object only once it is whole; a disk needs a rename for that.
        on_disk = system.type_name in ("local", "hdfs")
        partial = f"{path}.{secrets.token_hex(4)}.partial" if on_disk else path
        if on_disk:
            system.create_dir(os.path.dirname(path))
        with system.open_output_stream(partial, compression=None) as stream:
            stream.write(text.encode())
        if on_disk:
            system.move(partial, path)
