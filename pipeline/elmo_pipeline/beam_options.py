"""The flags that pass through to Beam. Beam itself would drop a mistyped one with a warning."""

import argparse
import os
import re
from collections.abc import Sequence

from apache_beam.options import pipeline_options as beam_options
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import DirectRunner, create_runner
from apache_beam.runners.portability.prism_runner import PrismRunner

from elmo_tf.errors import InputError

# Beam's DirectRunner falls back on this one, but first it would download Prism.
_DIRECT_WITHOUT_PRISM = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
# Without a runner, only these have anything to act on.
_OF_FILE_SYSTEMS = (
    beam_options.GoogleCloudOptions,
    beam_options.S3Options,
    beam_options.AzureOptions,
    beam_options.HadoopFileSystemOptions,
)


def checked_options(
    runner: str | None, flags: Sequence[str], unchecked: Sequence[str] = ()
) -> PipelineOptions:
    """`flags` may be spelled with `-` or `_`. `unchecked` are `NAME=VALUE`, for a job server."""
    flags = [re.sub(r"(?<=^--)\w[\w-]*", lambda name: name[0].replace("-", "_"), f) for f in flags]
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parsers[0].exit_on_error = False
    try:
        _, unknown = parsers[0].parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise InputError(f"Beam's {error}. Its options go after the output folder.") from None
    if unknown:
        raise InputError(
            f"{unknown[0]} is neither a flag of this command nor an option of Beam. Check its "
            "spelling or, if only the runner knows it, pass --runner-option NAME=VALUE."
        )
    options = PipelineOptions([*flags, *(f"--{option}" for option in unchecked)], runner=runner)
    if runner is None:
        usable = {name for view in _OF_FILE_SYSTEMS for name in dir(view([]))}
        given = PipelineOptions(flags).get_all_options(drop_default=True)
        if idle := [*(name for name in given if name not in usable), *unchecked]:
            raise InputError(
                f"--{idle[0]} is for a runner. Name one with --runner, or leave it out and set the "
                "number of local processes with --workers."
            )
    else:
        _check_runner(runner, options)
    return options


def _check_runner(name: str, options: PipelineOptions) -> None:
    try:
        runner = create_runner(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise InputError(f"Beam cannot make the runner {name}. It says: {error}") from None
    prism = options.view_as(beam_options.PrismRunnerOptions).prism_location
    if isinstance(runner, DirectRunner) and not prism:
        options.view_as(beam_options.StandardOptions).runner = _DIRECT_WITHOUT_PRISM
    elif isinstance(runner, DirectRunner | PrismRunner) and not os.path.isfile(prism or ""):
        raise InputError(
            f"{name} would download and run a program, Prism. Leave out --runner to use local "
            "processes, or name your own copy of Prism with --prism_location FILE."
        )
