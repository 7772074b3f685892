"""The tensors that `torch.save` wrote of a state dictionary, read without PyTorch.

A pickle can name any function to be run. Here it gets stand-ins for the few that describe tensors,
and any other name is refused.

Up to PyTorch 1.5, a file is five pickles in a row: a magic number, a version, facts about the
machine, the dictionary, and the keys of its storages. Each storage follows, as a count and its
numbers. Later files are zips of `data.pkl` and a `data/KEY` for each storage.
"""

import collections
import contextlib
import functools
import io
import math
import pickle
import pickletools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from elmo_tf.errors import ModelError, damage_refused
from elmo_tf.files.archives import DAMAGE, open_zip

MAX_PICKLE_BYTES = 1_000_000  # Names and shapes only. A published model's take 3,000.

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}
# What a pickle of the wrong form raises, as well as a damaged one.
_BAD_PICKLE = pickle.PickleError, RuntimeError, TypeError, LookupError, AttributeError


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    size: int
    start: int  # Up to PyTorch 0.4, a storage can be a part of another.


class _View(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@contextlib.contextmanager
def open_tensors(path: Path, source: object) -> Iterator[dict[str, Tensor]]:
    """Checks the whole file's layout. A tensor's numbers are read only when it is asked to."""
    with contextlib.ExitStack() as stack:
        with _refusing_damage(source):
            file = stack.enter_context(path.open("rb"))
            is_zip = file.read(4) == b"PK\x03\x04"
            views, read = (_zip_layout if is_zip else _legacy_layout)(file, source)

        def numbers(view: _View) -> np.ndarray:
            with _refusing_damage(source):
                flat = np.frombuffer(read(view.storage.key), view.storage.dtype)
            strides = [stride * flat.itemsize for stride in view.strides]
            return np.ndarray(view.shape, flat.dtype, flat, view.offset * flat.itemsize, strides)

        yield {name: Tensor(v.shape, functools.partial(numbers, v)) for name, v in views.items()}


def _refusing_damage(source: object) -> contextlib.AbstractContextManager[None]:
    return damage_refused(source, "PyTorch file of weights", *DAMAGE, *_BAD_PICKLE, OverflowError)


_Layout = tuple[dict[str, _View], Callable[[str], bytes]]


def _legacy_layout(file: IO[bytes], source: object) -> _Layout:
    file.seek(0)
    head = _Pickles(file.read(MAX_PICKLE_BYTES), source)
    if head.next() != _MAGIC_NUMBER:
        raise ValueError("it lacks PyTorch's mark")
    _version, machine, state, keys = (head.next() for _ in range(4))
    if not machine["little_endian"] or sorted(keys) != sorted(head.storages):
        raise ValueError("its storages are not those of its tensors")
    places, position = {}, head.position
    for key in keys:
        storage = head.storages[key]
        file.seek(position)
        if int.from_bytes(file.read(8), "little") != storage.size:
            raise ValueError(f"a storage lacks its {storage.size:,} numbers")
        places[key] = position + 8, storage.size * storage.dtype.itemsize
        position = sum(places[key])
    if position > (end := file.seek(0, io.SEEK_END)):
        raise ValueError(f"it has {end:,} bytes of {position:,}")

    def read(key: str) -> bytes:
        file.seek(places[key][0])
        return file.read(places[key][1])

    return _checked_views(state, head.storages), read


def _zip_layout(file: IO[bytes], source: object) -> _Layout:
    zipped = open_zip(file, source)
    root = zipped.namelist()[0].partition("/")[0]
    with zipped.open(f"{root}/data.pkl") as member:
        pickles = _Pickles(member.read(MAX_PICKLE_BYTES), source)
    state = pickles.next()
    for key, storage in pickles.storages.items():
        if zipped.getinfo(f"{root}/data/{key}").file_size != storage.size * storage.dtype.itemsize:
            raise ValueError(f"a storage lacks its {storage.size:,} numbers")
    return _checked_views(state, pickles.storages), lambda key: zipped.read(f"{root}/data/{key}")


def _checked_views(state: Any, storages: dict[str, _Storage]) -> dict[str, _View]:
    if not isinstance(state, dict):
        raise ValueError("it holds no dictionary of tensors")
    views = {}
    for name, view in state.items():
        if not isinstance(name, str) or not isinstance(view, _View):
            raise ValueError(f"{name!r:.60} is not a tensor")
        storage, offset, shape, strides = view
        whole = storages[storage.key]
        if any(type(n) is not int or n < 0 for n in (storage.start, offset, *shape, *strides)):
            raise ValueError(f"{name!r:.60} has a size that is negative or not whole")
        offset += storage.start
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if last >= whole.size or math.prod(shape) > whole.size:
            raise ValueError(f"{name!r:.60} reaches outside its storage")
        views[name] = _View(whole, offset, tuple(shape), tuple(strides))
    return views


class _Pickles:
    """Pickles in a row, and the storages that they have named so far."""

    def __init__(self, content: bytes, source: object) -> None:
        self._content, self._source = content, source
        self.position = 0
        self.storages: dict[str, _Storage] = {}

    def next(self) -> Any:
        # A dry run finds its end, and any number for which `pickle` would set gigabytes aside.
        rest = self._content[self.position :]
        for opcode, argument, place in pickletools.genops(rest):
            if opcode.name.endswith("PUT") and int(argument or 0) > len(rest):
                raise ValueError("it counts more objects than it has")
            end = (place or 0) + 1
        self.position += end
        return _Unpickler(rest[:end], self.storages, self._source).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, storages: dict[str, _Storage], source: object) -> None:
        super().__init__(io.BytesIO(content), encoding="latin1")  # For files from Python 2.
        self._storages, self._source = storages, source

    def find_class(self, module: str, name: str) -> Any:
        # Each function is a new one, since a pickle can set the attributes of what it is given.
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])  # The rest concern gradients.
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _TYPES:
                return name
        raise ModelError(
            f"{self._source} names {f'{module}.{name}'!r:.80}, and only tensors of real numbers "
            "are read. Nothing in it was run. Use the file that ELMoForManyLangs saved."
        )

    def persistent_load(self, saved: Any) -> _Storage:
        _, kind, key, _device, size, *rest = saved  # The bytes are the same from a GPU.
        if type(size) is not int:
            raise ValueError("a storage's size is not a whole number")
        whole = self._storages.setdefault(key, _Storage(key, np.dtype(_TYPES[kind]), size, 0))
        return whole._replace(start=rest[0][1]) if rest and rest[0] else whole
