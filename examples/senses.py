"""Compares the vectors of "bank" in a file that `elmo-tf embed` wrote."""

import json
import sys

import h5py
import numpy as np

with h5py.File(sys.argv[1]) as file:
    key_of = json.loads(file["sentence_to_index"][0])
    vectors = np.array([file[key][text.split().index("bank")] for text, key in key_of.items()])

vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
print('Cosine similarity of "bank" in each pair of sentences:')
for text, cosines in zip(key_of, vectors @ vectors.T, strict=True):
    print(*(f"{cosine:.2f}" for cosine in cosines), text, sep="  ")
