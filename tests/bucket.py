"""An object store at `bucket://`. Beam finds it among the subclasses of its `FileSystem`."""

import posixpath

from apache_beam.io.filesystem import FileMetadata, FileSystem


class Bucket(FileSystem):
    """As in S3, a folder is only the start of its files' names."""

    folder = None  # Where the files really are.
    join, split = staticmethod(posixpath.join), staticmethod(posixpath.split)
    mkdirs = copy = size = last_updated = checksum = metadata = None

    @classmethod
    def scheme(cls):
        return "bucket"

    def _file(self, url):
        return self.folder / url.removeprefix("bucket://")

    def has_dirs(self):
        return False

    def _list(self, prefix):
        urls = (f"bucket://{path.relative_to(self.folder)}" for path in self.folder.rglob("*"))
        return [FileMetadata(url, 1) for url in urls if url.startswith(prefix) and self.exists(url)]

    def exists(self, url):
        return self._file(url).is_file()

    def create(self, url):
        self._file(url).parent.mkdir(parents=True, exist_ok=True)
        return self._file(url).open("wb")

    def open(self, url, compression_type):
        assert compression_type == "uncompressed"
        return self._file(url).open("rb")

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            assert self._file(source).stat().st_size, "Beam cannot upload an empty file to S3"
            self._file(source).replace(self._file(target))

    def delete(self, urls):
        for url in urls:
            for file in self._list(url) if url.endswith("/") else [FileMetadata(url, 1)]:
                self._file(file.path).unlink()
