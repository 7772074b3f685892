"""The models that have a name."""

from pathlib import Path

FOLDER = Path(__file__).parent
BUNDLED = "compact", "mini"
DEFAULT = BUNDLED[0]
FIRST_DEFAULT = "mini"  # What elmo-tf 0.1 stored without a model's name is this one's.

ALLENAI_URL = "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo"
ALLENAI_MODELS = {
    "small": "2x1024_128_2048cnn_1xhighway",
    "medium": "2x2048_256_2048cnn_1xhighway",
    "original": "2x4096_512_2048cnn_2xhighway",
    "original-5.5b": "2x4096_512_2048cnn_2xhighway_5.5B",
}
NAMES = *BUNDLED, *ALLENAI_MODELS


def published_urls(preset: str) -> tuple[str, str]:
    """The addresses of the options and of the weights."""
    name = ALLENAI_MODELS[preset]
    prefix = f"{ALLENAI_URL}/{name}/elmo_{name}"
    return f"{prefix}_options.json", f"{prefix}_weights.hdf5"
