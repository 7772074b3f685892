"""A damaged archive is refused by every reader, and a sound one opens."""

import bz2
import gzip
import io
import lzma
import shutil
import subprocess
import tarfile
import zipfile

import keras
import pytest

import elmo_tf
from elmo_tf.errors import ElmoError, ModelError
from elmo_tf.files import archives
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.manylangs.torch_file import open_tensors
from elmo_tf.loaders.word_vectors import read_word_vectors
from tests.support import DATA, STANDARD

MODEL = {name: (STANDARD / name).read_bytes() for name in ("options.json", "weights.hdf5")}
VECTORS = b"".join(b"word%d 1.5 2.5\n" % number for number in range(9000))
LAST = {"README": b"notes"}  # Its loss would go unnoticed.
COMPRESSORS = {"tar": bytes, "gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def tar_of(files, **options):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w", **options) as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def zip_of(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as zipped:
        for name, data in files.items():
            zipped.writestr(name, data)
    return content.getvalue()


def flipped(content, place, bits=1):
    changed = bytearray(content)
    changed[place] ^= bits
    return bytes(changed)


# Each takes a tar, and the place of its last header.
FAULTS = {
    "bad header": flipped,
    "wiped header": lambda tar, at: tar[:at] + bytes(512) + tar[at + 512 :],
    "cut in the header": lambda tar, at: tar[: at + 100],
    "cut before the header": lambda tar, at: tar[:at],
    "cut in the content": lambda tar, at: tar[: at + 514],
}


@pytest.fixture(params=["model", "vectors"])
def reader(request, tmp_path):
    """Opens an archive's bytes. `files` are those of a sound one."""

    def read(content):
        (path := tmp_path / "archive").write_bytes(content)
        return open_model(path) if request.param == "model" else read_word_vectors(path, 2)

    read.files = (MODEL if request.param == "model" else {"vectors.txt": VECTORS}) | LAST
    return read


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_a_tar_with_a_damaged_last_file_is_refused(reader, compress):
    tar = tar_of(reader.files)
    assert reader(compress(tar))
    for fault in FAULTS.values():
        with pytest.raises(ModelError, match="cut short or damaged"):
            reader(compress(fault(tar, tar.rindex(b"README"))))


@pytest.mark.parametrize(("kind", "place"), [("gz", -8), ("bz2", -2), ("xz", -12)])
def test_a_checksum_far_behind_the_tars_end_is_read(reader, kind, place):
    packed = COMPRESSORS[kind](tar_of(reader.files) + bytes(3 * 2**20))
    assert reader(packed)
    for damaged in (flipped(packed, place), packed[:-3]):
        with pytest.raises(ModelError, match="damaged"):
            reader(damaged)


def test_endless_padding_counts_towards_the_limit(reader, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(ModelError, match="unpacks to over"):
        reader(gzip.compress(tar_of(reader.files) + bytes(2**21)))


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_zeros_may_follow_as_when_bsdtar_writes_to_a_pipe(reader, compress):
    assert reader(compress(tar_of(reader.files)) + bytes(4096))


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_long_name_has_two_headers(reader, form):
    tar = tar_of(reader.files | {"README" + "é" * 60: b"notes"}, format=form)
    assert reader(tar)
    with pytest.raises(ModelError, match="damaged"):
        reader(flipped(tar, tar.rindex(b"README")))


@pytest.mark.parametrize("program", ["tar", "bsdtar"])
def test_a_model_that_the_systems_tar_packed_opens(program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    for flags in ("-cf", "-czf"):
        subprocess.run([program, flags, tmp_path / "m", "-C", STANDARD, *MODEL], check=True)
        assert open_model(tmp_path / "m").arrays.keys() == open_model(STANDARD).arrays.keys()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_changed_byte_of_a_zip_changes_what_is_read(method, tmp_path):
    files, path = {"a": b"one", "b.": b"two", "c": b""}, tmp_path / "a.zip"
    packed, refused = zip_of(files, method), 0
    for place in range(len(packed)):
        for bits in (1, 128):
            path.write_bytes(flipped(packed, place, bits))
            try:
                with archives.refusing_damage(path):
                    found = archives.members(path, path)
                    assert {one.name: one.content and one.content.read() for one in found} == files
            except ModelError:
                refused += 1
    assert refused > len(packed) / 2


def test_a_zip_inside_a_broken_archive_is_not_taken_for_it(reader):
    inner = {"inner.zip": zip_of(reader.files)}
    for broken in (flipped(tar_of(inner), 0), zip_of(inner)[:-30]):
        with pytest.raises(ModelError, match="cut short or damaged"):
            reader(broken)


@pytest.mark.parametrize("max_words", [None, 2])
@pytest.mark.parametrize("name", ["v.zip", "v.txt.gz"])
def test_vectors_are_checked_even_if_few_are_read(name, max_words, tmp_path):
    packed = zip_of({"v.txt": VECTORS}) if name == "v.zip" else gzip.compress(VECTORS, 0)
    (tmp_path / name).write_bytes(flipped(packed, packed.index(b"1.5")))
    with pytest.raises(ElmoError, match=r"damaged|CRC"):
        read_word_vectors(tmp_path / name, max_words)


def test_a_torch_zip_with_a_changed_number_is_refused(tmp_path):
    sound = DATA / "manylangs" / "pytorch-2" / "model" / "encoder.pkl"
    with open_tensors(sound, "it") as tensors:
        name, numbers = next((name, one.read().tobytes()) for name, one in tensors.items())
    (tmp_path / "t").write_bytes(flipped(sound.read_bytes(), sound.read_bytes().index(numbers)))
    with pytest.raises(ModelError, match="damaged"), open_tensors(tmp_path / "t", "it") as tensors:
        tensors[name].read()


def test_a_keras_file_with_a_changed_weight_is_refused(tmp_path):
    text, path = keras.Input((), dtype="string"), tmp_path / "model.keras"
    keras.Model(text, elmo_tf.Elmo.from_preset(STANDARD)(text)).save(path)
    row = open_model(path).arrays["char_embed"][100].tobytes()
    path.write_bytes(flipped(path.read_bytes(), path.read_bytes().index(row)))
    with pytest.raises(ModelError, match="cut short or damaged"):
        open_model(path)


@pytest.mark.parametrize(
    ("name", "query"), [("m.tar.gz", ""), ("hub", "?tf-hub-format=compressed")]
)
def test_a_damaged_download_is_not_cached(name, query, web, cache):
    tar = tar_of(MODEL | LAST)
    web.answers[f"/{name}{query}"] = 200, {}, gzip.compress(flipped(tar, tar.rindex(b"README")))
    with pytest.raises(ModelError, match="cut short or damaged"):
        open_model(f"{web.url}/{name}")
    assert not list(cache.iterdir())
    web.answers[f"/{name}{query}"] = 200, {}, gzip.compress(tar)
    assert open_model(f"{web.url}/{name}")


def test_nothing_of_a_damaged_hub_tar_joins_the_folder_at_its_address(web, cache):
    shutil.copytree(STANDARD, web.folder / "hub")
    web.answers["/hub?tf-hub-format=compressed"] = 200, {}, tar_of(LAST)[:1024]
    assert open_model(f"{web.url}/hub")
    assert not list(cache.rglob("README"))


def test_a_download_whose_vocabulary_is_cut_short_is_not_cached(web, cache, scoring_model):
    files = {name: (scoring_model / name).read_bytes() for name in MODEL}
    files["vocab.txt.gz"] = gzip.compress((scoring_model / "vocab.txt").read_bytes())[:-4]
    (web.folder / "m.zip").write_bytes(zip_of(files))
    with pytest.raises(ElmoError, match=r"vocab\.txt\.gz"):
        open_model(f"{web.url}/m.zip")
    assert not list(cache.iterdir())
