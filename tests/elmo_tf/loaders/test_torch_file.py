import pickle

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

from elmo_tf import ModelError
from elmo_tf.loaders.manylangs.torch_file import open_tensors
from tests.support import DATA
from tests.torch_writer import Dialect, Raw, call, name, saved, tensor, torch_file

ARRAYS = {"a.weight": np.arange(24.0).reshape(2, 3, 4), "a.bias": np.array([0.5, -1])}
REAL = [DATA / f"manylangs/pytorch-{version}/model/encoder.pkl" for version in ("1.0", "2")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("torch") / "file.pkl"

    def read(content):
        path.write_bytes(content)
        with open_tensors(path, "The file") as tensors:
            return {key: value.read().tolist() for key, value in tensors.items()}

    return read


@pytest.mark.parametrize(
    "dialect",
    [
        Dialect(),
        Dialect("cuda:3"),
        Dialect("cuda:0", "torch.cuda", "_rebuild_tensor"),
        Dialect("cuda:0", python_2=True),
        Dialect("cuda:0", shared=True),
    ],
    ids=["cpu", "gpu", "pytorch 0.3", "python 2", "views of 0.4"],
)
def test_every_dialect_gives_the_same(dialect, read):
    assert read(saved(ARRAYS, dialect)) == {key: a.tolist() for key, a in ARRAYS.items()}


@pytest.mark.parametrize(
    "function",
    ["os.mkdir", "torch.load", "torch._utils._rebuild_sparse_tensor", "torch.LongStorage"],
)
def test_any_other_name_is_refused_and_not_run(function, read, tmp_path):
    state = {"a": call(name(*function.rsplit(".", 1)), str(tmp_path / "made"))}
    for content in [torch_file(state, {}), state["a"] + pickle.STOP]:
        with pytest.raises(ModelError, match=f"names '{function}'.*Nothing in it was run"):
            read(content)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ((6, 1, (2, 3), (3, 1)), "outside its storage"),
        ((6, 0, (2, 3), (4, 1)), "outside its storage"),
        ((6, 0, (10**9, 3), (0, 1)), "outside its storage"),
        ((6, 0, (2, 3), (3, 1), Dialect(), ("view", 1, 6)), "outside its storage"),
        ((6, -1, (2, 3), (3, 1)), "negative"),
        ((6, 3, (2, 3), (-3, 1)), "negative"),
        ((6, 0, (2.0, 3), (3, 1)), "not whole"),
        ((6, 0, (2, 3), (1,)), "damaged"),
        ((10**12, 0, (2, 3), (3, 1)), "lacks its 1,000,000,000,000 numbers"),
    ],
)
def test_a_tensor_stays_inside_its_storage(layout, message, read):
    with pytest.raises(ModelError, match=message):
        read(torch_file({"a": tensor("0", *layout)}, {"0": range(6)}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Sign in</html>", "not a whole PyTorch file"),
        (pickle.dumps({"a": 1}), "lacks PyTorch's mark"),
        (torch_file([1], {}), "no dictionary of tensors"),
        (torch_file({"epoch": 3}, {}), "'epoch' is not a tensor"),
        (torch_file({"a": tensor("0", 1, 0, (1,), (1,))}, {}), "not those of its tensors"),
        (torch_file(Raw(b"Nr\xff\xff\xff\x7f"), {}), "counts more objects"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(content, message, read):
    with pytest.raises(ModelError, match=message):
        read(content)


@pytest.mark.parametrize("path", REAL, ids=["legacy", "zip"])
def test_a_file_cut_anywhere_is_refused(path, read):
    content = path.read_bytes()
    for end in [*range(0, len(content), 97), len(content) - 1]:
        with pytest.raises(ModelError, match="cut short"):
            read(content[:end])


@hypothesis.given(
    strategies.sampled_from(REAL), strategies.integers(0, 3000), strategies.binary(max_size=3)
)
def test_damage_gives_one_line_or_tensors(read, path, place, damage):
    content = path.read_bytes()
    try:
        assert isinstance(read(content[:place] + damage + content[place + len(damage) :]), dict)
    except ModelError as error:
        assert "\n" not in str(error)
