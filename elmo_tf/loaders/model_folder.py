"""The original model format: options.json and weights.hdf5, with vocab.txt for any words."""

from pathlib import Path
from typing import Any

from elmo_tf.files.hdf5 import open_datasets
from elmo_tf.spec.arrays import read_checked_arrays
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel

OPTIONS, WEIGHTS, VOCABULARY = "options.json", "weights.hdf5", "vocab.txt"


def read_model_files(
    options: dict[str, Any],
    options_source: object,
    weights: Path,
    source: object,
    shapes_only: bool = False,
) -> StoredModel:
    architecture, tokenizer = parse_options(options, options_source)
    with open_datasets(weights, source) as stored:
        # bilm-tf names the cell of a one-layer model without its stack.
        datasets = {
            name.replace("/RNN/LSTMCell/", "/RNN/MultiRNNCell/Cell0/LSTMCell/"): dataset
            for name, dataset in stored.items()
        }
        shapes = {name: dataset.shape for name, dataset in datasets.items()}
        arrays = read_checked_arrays(
            architecture, shapes, lambda name: datasets[name][()], source, shapes_only
        )
        layer_norm = bool(options.get("elmo_tf", {}).get("mix_layer_norm"))
        model = StoredModel(
            architecture, arrays, tokenizer, None, layer_norm, "HDF5 in bilm-tf's layout"
        )
        return model.with_encoder_data(lambda name: datasets[name][()].tobytes(), source)
