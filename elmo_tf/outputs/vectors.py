"""What `elmo-tf embed` writes: named arrays, JSON lines, a table, or one matrix."""

import dataclasses
import json
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.hdf5 import new_file
from elmo_tf.files.paths import local_path
from elmo_tf.outputs.formats import FORMATS, format_by_name
from elmo_tf.outputs.model_mark import ModelMark
from elmo_tf.outputs.tables import text_output, write_json_array, write_table
from elmo_tf.readers.documents import Offsets
from elmo_tf.readers.records import Record

SENTENCE_INDEX = "sentence_to_index"
MAX_NPZ_NAME_BYTES = 65_000  # Zip gives a name's length 16 bits.
# Marks that tell our files from NumPy's own, and that no reader of the arrays sees.
NPZ_COMMENT, NPY_HEADER_BYTES = b"elmo-tf embed", 256

Shape = tuple[int, ...]  # Of one pooled result.


class Embedded(NamedTuple):
    record: Record
    array: np.ndarray
    offsets: Offsets = ()


@dataclasses.dataclass(frozen=True)
class VectorFile:
    """Where vectors go and how, as `embed`'s flags say. Making one checks that they agree."""

    path: str
    asked_format: str | None = None
    pooled: bool = False
    keep_sentences: bool = True
    sentence_keys: bool = False
    with_offsets: bool = False
    from_fasta: bool = False
    mark: ModelMark = dataclasses.field(default_factory=dict)  # Kept where the format has room.

    def __post_init__(self) -> None:
        if FORMATS[self.format].is_pooled and not self.pooled:
            raise InputError(
                f"A .{self.format} file holds one vector for each sentence. Add --pooled, or write "
                ".hdf5, .npz or .jsonl for the vectors of tokens."
            )
        if self.format == "npy" and (self.sentence_keys or self.with_offsets):
            raise InputError("A .npy matrix holds neither keys nor offsets. Write .parquet.")
        if self.sentence_keys and not self.keep_sentences:
            raise InputError(
                "--use-sentence-keys would store the text that --forget-sentences leaves out. "
                "Keep one or the other."
            )

    @property
    def format(self) -> str:
        if name := format_by_name(self.path, self.asked_format):
            return name
        *others, last = FORMATS
        raise InputError(
            f"The name {self.path} does not say what to write. End it in .{', .'.join(others)} "
            f"or .{last}, or pass --output-format."
        )

    def write(self, results: Iterable[Embedded], pooled_shape: Shape) -> None:
        """Streams to the file, which changes only once all the results are written."""
        getattr(self, FORMATS[self.format].writer)(results, pooled_shape)

    def _write_table(self, results: Iterable[Embedded], shape: Shape) -> None:
        with_text = self.with_offsets and self.keep_sentences
        columns: dict[str, Any] = {"key": str}
        columns |= {"start": int, "end": int} if self.with_offsets else {}
        columns |= {"text": str} if with_text else {}

        def row(result: Embedded) -> list[Any]:
            record, array, offsets = result
            key = record.text if self.sentence_keys else record.key
            return [key, *offsets, *[record.text] * with_text, array]

        columns["vector"] = shape
        write_table(map(row, results), columns, self.path, self.format, self.mark)

    def _write_hdf5(self, results: Iterable[Embedded], shape: Shape) -> None:
        # Whoever shares pooled vectors would not expect the text in them, and would not see it.
        index, with_index = {}, self.keep_sentences and not (self.sentence_keys or self.pooled)
        with replacing(local_path(self.path)) as path, new_file(path) as file:
            file.attrs.update(self.mark)

            def is_taken(name: str) -> bool:
                return name in file or (with_index and name == SENTENCE_INDEX)

            for name, (record, array, _) in self._named(results, is_taken):
                file[name] = array
                if with_index:
                    index[record.text] = name
            if with_index:
                file[SENTENCE_INDEX] = np.array([json.dumps(index)], h5py.string_dtype())

    def _write_npz(self, results: Iterable[Embedded], shape: Shape) -> None:
        taken: set[str] = set()

        def is_taken(name: str) -> bool:
            """NumPy finds the array `a` under `a.npy` too, which would hide one of that name."""
            return not taken.isdisjoint([name, f"{name}.npy", name.removesuffix(".npy")])

        with replacing(local_path(self.path)) as path, zipfile.ZipFile(path, "w") as archive:
            archive.comment = NPZ_COMMENT + b" " + json.dumps(self.mark).encode()
            for name, (record, array, _) in self._named(results, is_taken):
                if len(name.encode()) > MAX_NPZ_NAME_BYTES:
                    raise InputError(
                        f"The key of line {record.line} is longer than the {MAX_NPZ_NAME_BYTES:,} "
                        "bytes that a name in a .npz file may have. Write .hdf5."
                    )
                taken.add(name)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)

    def _write_matrix(self, results: Iterable[Embedded], shape: Shape) -> None:
        """The header is padded, so that it can be written again, in place, with more rows."""

        def write_header(rows: int) -> None:
            file.seek(0)
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, *shape)}
            magic = np.lib.format.magic(1, 0)
            size = NPY_HEADER_BYTES - len(magic) - 2
            text = "{" + "".join(f"{key!r}: {value!r}, " for key, value in header.items()) + "}"
            file.write(magic + size.to_bytes(2, "little") + f"{text:<{size - 1}}\n".encode())

        with replacing(local_path(self.path)) as path, path.open("wb") as file:
            write_header(rows := 0)
            for result in results:
                file.write(result.array.astype("<f4").tobytes())
                rows += 1
            write_header(rows)

    def _write_json_lines(self, results: Iterable[Embedded], shape: Shape) -> None:
        with text_output(self.path) as file:
            for record, array, offsets in results:
                fields = {"key": record.key, **dict(zip(["start", "end"], offsets, strict=False))}
                tokens = {"tokens": record.tokens} if self.keep_sentences else {}
                file.write(f'{json.dumps(fields | tokens)[:-1]}, "vectors": ')
                write_json_array(array, file)
                file.write("}\n")

    def _named(
        self, results: Iterable[Embedded], is_taken: Callable[[str], bool]
    ) -> Iterator[tuple[str, Embedded]]:
        if self.sentence_keys:
            return _named_by_sentence(results, is_taken)
        return _named_by_key(results, is_taken, self.from_fasta)


def _escaped(name: str) -> str:
    """Escapes what an array's name cannot hold, as URLs do."""
    return "%2E" if name == "." else name.replace("/", "%2F").replace("\0", "%00")


def _named_by_sentence(
    results: Iterable[Embedded], is_taken: Callable[[str], bool]
) -> Iterator[tuple[str, Embedded]]:
    """A repeated sentence is stored once, and an empty one not at all."""
    for result in results:
        name = _escaped(result.record.text.replace("%", "%25"))
        if name and not is_taken(name):
            yield name, result


def _named_by_key(
    results: Iterable[Embedded], is_taken: Callable[[str], bool], from_fasta: bool
) -> Iterator[tuple[str, Embedded]]:
    """Every result gets a name of its own. One warning tells of the keys that had to change."""
    repeats: Counter[str] = Counter()
    changed, first_change = 0, ""
    for result in results:
        key = result.record.key + (":{}-{}".format(*result.offsets) if result.offsets else "")
        if from_fasta:  # Named as tools for proteins do, and alike in HDF5 and .npz.
            name = wanted = key = key.replace("/", "_")
        else:
            name = wanted = _escaped(key)
        while name in ("", ".") or is_taken(name) or (from_fasta and name == SENTENCE_INDEX):
            repeats[wanted] += 1
            name = f"{wanted}#{repeats[wanted] + 1}"
        if name != key:
            changed += 1
            first_change = first_change or f"{key!r:.60} of line {result.record.line} is {name!r}"
        yield name, result
    if changed:
        warnings.warn(
            f"Ids that repeat, or that cannot name an array, were changed ({changed:,} in all): "
            f"{first_change}. A .parquet or .jsonl output keeps every id as it is.",
            ElmoWarning,
            stacklevel=2,
        )
