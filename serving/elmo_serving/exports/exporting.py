"""Checks what is to be exported, and chooses the writer. Only that may import TensorFlow."""

import dataclasses
import os
import tarfile
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elmo_serving.limits import DEFAULT_MAX_TOKENS, MAX_POSITIONS
from elmo_tf.embedder import Embedder
from elmo_tf.engines.choice import ENGINES, checked_precision
from elmo_tf.errors import ElmoWarning, InputError, check_count, refuse_unused
from elmo_tf.files.atomic import replacing
from elmo_tf.files.paths import Handle, local_path
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_file import is_keras_file
from elmo_tf.outputs.checks import checked_output
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.token_lists import MAX_SENTENCE_TOKENS
from elmo_tf.text.tokenizers import checked_tokenizer

if TYPE_CHECKING:
    import keras

    from elmo_tf import Elmo


def export(
    model: "Handle | Elmo | Embedder | keras.Model | None",
    base_dir: str | os.PathLike,
    *,
    precision: str = "float32",
    tokenizer: str | None = None,
    raw_text: bool = False,
    max_tokens: int | None = None,
    truncate: bool = False,
    mix: int = 0,
    archive: bool | str | os.PathLike = False,
    overwrite: bool = False,
) -> Path:
    """Writes the SavedModel `base_dir/<next version>/`, or an ONNX file, and returns its path.

    Args:
        model: Anything that `elmo_tf.load` opens or returns, or an `Elmo` layer. A Keras model
            that holds `Elmo`, or its .keras file, is exported whole, with its own outputs.
        base_dir: The local folder of versions that a server watches. Or the name of a new .onnx
            file, which holds the biLM and its mix, and takes only `precision` and `mix`.
        precision: `"float32"`, or `"bfloat16"` for a SavedModel, or `"int8"` for an ONNX file.
            Outputs are always float32.
        tokenizer: How the `text` input is split. By default, as the model does.
        raw_text: Add the `raw_text` signature, which tokenises prose and also gives its tokens
            and their offsets.
        max_tokens: A request with a longer row fails. By default `limits.DEFAULT_MAX_TOKENS`, but a
            Keras model's row may fill a whole request.
        truncate: Cut a longer row instead, and flag it in the output `truncated`.
        mix: Which of an `Elmo` layer's mixes to export.
        archive: Also write the tar that a Hub server hands out: to this path or, for `True`, to
            `base_dir/<version>.tar.gz`.
        overwrite: Let the ONNX file or the archive replace a file. A version, an input or a model
            that `elmo_tf.load` opens is never replaced.
    """
    base = local_path(base_dir)
    check_new_files(base, archive, [model] if isinstance(model, Handle) else [], overwrite)
    splitting = {"tokenizer": tokenizer or None, "raw_text": raw_text}
    if _names_onnx_file(base):
        given = splitting | {"max_tokens": max_tokens, "truncate": truncate, "archive": archive}
        refuse_unused(given, "on an ONNX file, which takes character ids")
        return _export_onnx(model, base, precision, mix)
    if precision == "int8":
        raise InputError(
            "A SavedModel is float32 or bfloat16. For int8, name an ONNX file, such as model.onnx."
        )
    checked_precision(precision, ENGINES["tensorflow"])
    chosen = checked_tokenizer(tokenizer) if tokenizer else None
    if max_tokens is not None:
        check_count("max_tokens", max_tokens, MAX_SENTENCE_TOKENS)
    checked_base_dir(base)
    if (whole := _keras_model(model)) is not None:
        from elmo_serving.exports.checks import RowLimit
        from elmo_serving.exports.keras_model import export_keras_model

        given = {"precision": precision != "float32", **splitting, "mix": mix != 0}
        refuse_unused(given, "on a Keras model, which is exported as it is")
        longest = max_tokens or (DEFAULT_MAX_TOKENS if truncate else MAX_POSITIONS)
        version = export_keras_model(whole, base, RowLimit(longest, bool(truncate)))
    else:
        stored, l2 = _stored_model(model, mix)
        stored = dataclasses.replace(stored, tokenizer=chosen or stored.tokenizer)

        from elmo_serving.exports.bilm import write_saved_model
        from elmo_serving.exports.checks import RowLimit
        from elmo_serving.exports.publishing import new_version

        limit = RowLimit(max_tokens or DEFAULT_MAX_TOKENS, bool(truncate))
        version = new_version(
            base, lambda folder: write_saved_model(stored, l2, folder, precision, raw_text, limit)
        )
    if archive:
        _write_archive(version, local_path(f"{version}.tar.gz" if archive is True else archive))
    return version


def checked_base_dir(base_dir: str | os.PathLike) -> Path:
    """Refuses a place that cannot take a new version, and leaves nothing there."""
    base = local_path(base_dir)
    try:
        tempfile.TemporaryFile(dir=next(filter(os.path.lexists, [base, *base.parents]))).close()
    except OSError as error:
        raise InputError(f"Cannot export to {base}: {error.strerror}.") from None
    return base


def _export_onnx(model: Any, path: Path, precision: str, mix: int) -> Path:
    from elmo_tf.engines.onnx.file import write_onnx

    if precision not in ENGINES["onnx"]:
        raise InputError(f"An ONNX file is float32 or int8, not {precision!r}.")
    if (whole := _keras_model(model)) is not None:
        from elmo_tf.loaders.keras_weights import only_elmo_layer

        model = only_elmo_layer(whole, "The model")
        if len(whole.weights) > len(model.weights):
            left_out = "An ONNX file holds only the Elmo layer, not the layers around it."
            warnings.warn(left_out, ElmoWarning, 3)
    write_onnx(_stored_model(model, mix)[0], path, precision)
    return path


def _names_onnx_file(base: Path) -> bool:
    return base.suffix.lower() == ".onnx" and not base.is_dir()


def check_new_files(
    base_dir: Handle, archive: bool | Handle, inputs: Iterable[Handle | None], overwrite: bool
) -> None:
    """An earlier export is kept like any other file, as it may be a model's only copy."""
    path = base_dir if _names_onnx_file(local_path(base_dir)) else archive
    if isinstance(path, bool):
        return
    if local_path(path).is_dir():
        raise InputError(f"{path} is a folder, which is never overwritten. Name a file.")
    if checked_output(path, inputs).exists() and not overwrite:
        raise InputError(
            f"{path} exists, and is never overwritten by an export unless you pass --overwrite "
            "(in Python, overwrite=True)."
        )


def _keras_model(model: Any) -> "keras.Model | None":
    if isinstance(model, Handle | Embedder | StoredModel | None) and not is_keras_file(model):
        return None
    import keras

    from elmo_tf.loaders.keras_file import read_keras_file

    if is_keras_file(model):
        return read_keras_file(local_path(model), model)
    return model if isinstance(model, keras.Model) else None


def _stored_model(model: Any, mix: int) -> tuple[StoredModel, float]:
    """The model, and the L2 weight of its mix."""
    mixes = getattr(model, "mixes", None)  # Only an Elmo layer has them.
    if mix not in range(count := len(mixes) if mixes else 1):
        raise InputError(f"mix must be from 0 to {count - 1} for this model, not {mix!r}.")
    if isinstance(model, StoredModel):
        return model, 0.0
    if isinstance(model, Embedder):
        return model._stored(), 0.0
    if not mixes:
        return open_model(model), 0.0
    from elmo_serving.exports.signatures import check_rows_are_independent
    from elmo_tf.loaders.keras_weights import stored_model_of

    check_rows_are_independent(mixes[mix])
    return stored_model_of(model, mix), mixes[mix].l2


def _write_archive(version: Path, target: Path) -> None:
    # Weights hardly compress, so the fastest level does as well as any.
    with replacing(target) as partial, tarfile.open(partial, "w:gz", compresslevel=1) as tar:
        for path in sorted(version.iterdir()):
            tar.add(path, path.name)
