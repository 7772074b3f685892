"""A stored result: what an experiment printed, with the command and the seed that gave it."""

from pathlib import Path
from typing import Any

import pydantic

from elmo_tf.files.atomic import replacing
from elmo_tf.files.json_files import check_version, read_json
from elmo_tf.spec.architecture import Section, validated

FORMAT_VERSION = 1


class Result(Section):
    format_version: int = FORMAT_VERSION
    name: str
    command: str
    seed: int | None
    seconds: float
    output: dict[str, Any]

    @pydantic.field_validator("command")
    @classmethod
    def _upgraded(cls, command: str) -> str:
        """elmo-tf 0.1 stored that module under another name."""
        return command.replace(" -m elmo_training.reproduce.", " -m elmo_paper.reproduce.")


def result_path(folder: Path, name: str) -> Path:
    return folder / "results" / f"{name}.json"


def write_result(result: Result, folder: Path) -> None:
    with replacing(result_path(folder, result.name)) as partial:
        partial.write_text(result.model_dump_json() + "\n", "utf-8")


def read_result(path: Path) -> Result:
    values = read_json(path)
    check_version(values.get("format_version"), FORMAT_VERSION, path)
    return validated(Result, values, path)


def read_results(folder: Path) -> dict[str, Result]:
    results = map(read_result, sorted((folder / "results").glob("[!.]*.json")))
    return {result.name: result for result in results}
