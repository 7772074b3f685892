"""What `engine=` chooses to run an `Embedder`, and the batching and word cache that they share."""
