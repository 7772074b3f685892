"""The pipeline's files on Beam's file systems. Only stand-ins for their clients are ever called."""

import datetime
import math
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.gcp import gcsio

from elmo_pipeline.output_folder import OutputFolder
from elmo_tf.integrations import storage
from tests.bucket import Bucket

FILES = "top.txt .hidden.txt a[1].txt a1.txt empty x/b.txt x/c.csv x/y/d.txt x/.git/e.txt xx/f.txt"
GLOBS = (
    "**/*.txt ** **/** * *.txt **.txt x** x/** x/**/ x/ x **/y/** **/y/* */*.txt **/.git/* .* "
    "**/**/d.txt x?b.txt ?/?.* [!x]* a[1].txt a[0-9].txt top.txt absent absent/** **/empty"
)


def list_one_folder(bucket, url):
    return [
        FileMetadata(f"{url}/{path.name}", path.stat().st_size * path.is_file())
        for path in bucket._file(url).iterdir()
    ]


@pytest.mark.parametrize("has_folders", [False, True])
def test_a_glob_matches_the_same_files_as_on_disk(has_folders, tmp_path, monkeypatch):
    monkeypatch.setattr(Bucket, "folder", tmp_path)
    if has_folders:  # As HDFS has.
        monkeypatch.setattr(Bucket, "has_dirs", lambda _: True)
        monkeypatch.setattr(Bucket, "exists", lambda bucket, url: bucket._file(url).exists())
        monkeypatch.setattr(Bucket, "_list", list_one_folder)
    for name in FILES.split():
        (path := tmp_path / "b" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("" if name == "empty" else "text")
    assert len(storage.match("bucket://b/**/*.txt")) == 6
    for pattern in GLOBS.split():
        on_disk = {p for p in storage.match(f"{tmp_path}/b/{pattern}") if Path(p).exists()}
        expected = sorted(path.replace(f"{tmp_path}/", "bucket://") for path in on_disk)
        assert storage.match(f"bucket://b/{pattern}") == expected, pattern


class Client:
    """As much of google-cloud-storage's client as Beam needs to list and delete. It counts."""

    name = "b"

    def __init__(self):
        self.objects, self.requests, self.status = set(), 0, 204

    def bucket(self, name):
        return self

    def list_blobs(self, bucket=None, *, prefix, retry):
        names = [name for name in self.objects if name.startswith(prefix)]
        self.requests += max(1, math.ceil(len(names) / 1000))
        now = datetime.datetime.now()
        return [SimpleNamespace(name=name, bucket=self, size=1, updated=now) for name in names]

    def delete_blob(self, name):
        self.objects.remove(name)

    def send_batch(self, paths, add_request):
        self.requests += 1
        return [add_request(path) or SimpleNamespace(status_code=self.status) for path in paths]


@pytest.fixture
def gcs(monkeypatch):
    client, init = Client(), gcsio.GcsIO.__init__
    monkeypatch.setattr(gcsio.GcsIO, "__init__", lambda io, **given: init(io, client, **given))
    monkeypatch.setattr(gcsio.GcsIO, "_batch_with_retry", client.send_batch)
    return client


def test_cleaning_up_on_gcs_takes_a_request_for_a_hundred_files(gcs, monkeypatch):
    output = OutputFolder("gs://b/out[1]")
    shards = [f"part-a-0123456789-{number:05}-{'0' * 16}.parquet" for number in range(500)]
    others = {"out[1]/notes.txt", "out[1]/_workbook", f"out1/{shards[0]}"}
    gcs.objects = {f"out[1]/{name}" for s in shards for name in (s, f"_work/{s}.json")} | others
    written = {}
    monkeypatch.setattr(storage, "write_bytes", written.__setitem__)
    monkeypatch.setattr(storage, "read_bytes", written.__getitem__)
    monkeypatch.setattr(storage, "exists", written.__contains__)
    output.finish([])
    assert gcs.objects == others
    assert gcs.requests <= 1000 / 100 + 5  # The rest are listings.


def test_a_file_that_gcs_does_not_delete_is_an_error(gcs):
    gcs.objects, gcs.status = {"out/a"}, 403
    with pytest.raises(OSError, match="gs://b/out/a was answered with 403"):
        storage.delete("gs://b/out", ["a"])
