"""A model folder with a model card, ready to upload."""

import os

from elmo_tf.files.atomic import replacing
from elmo_tf.files.paths import local_path
from elmo_tf.outputs.model_folder import write_model_folder
from elmo_tf.scoring import softmax
from elmo_tf.spec.stored_model import StoredModel

_CARD = """\
---
library_name: elmo-tf
pipeline_tag: feature-extraction
tags:
- elmo
---

# An ELMo model

Contextual word vectors (Peters et al. 2018), for the Python package elmo-tf.

| Property | Value |
|---|---|
{rows}

Give the path of this folder, its URL, or its `hf://` or `kaggle://` handle:

```python
import elmo_tf

layer = elmo_tf.Elmo.from_preset(handle)  # A Keras layer.
vectors = elmo_tf.load(handle).embed(["A sentence."], layers="mix")
```

The files do not record the text that the model was trained on, its language or its licence.
"""


def write_preset(model: StoredModel, folder: str | os.PathLike) -> None:
    facts = {
        "Vectors": f"{model.outline.num_layers} layers of {model.outline.dim}",
        "Parameters": f"{model.parameters:,}",
        "Parts": f"`{model.architecture.encoder_key}`, `{model.architecture.stack_key}`",
        "Tokenizer": f"`{model.tokenizer}`",
    }
    if mix := model.mix:
        shares = ", ".join(f"{share:.3f}" for share in softmax(mix.scalars))
        facts["Mix"] = f"{shares}, times {mix.gamma:.3g}" + ", after layer norm" * mix.layer_norm
    rows = "\n".join(f"| {name} | {fact} |" for name, fact in facts.items())
    write_model_folder(model, folder)
    with replacing(local_path(folder) / "README.md") as partial:
        partial.write_text(_CARD.format(rows=rows), "utf-8")
