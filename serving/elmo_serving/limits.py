"""How large a request may be. An export refuses more, and the client splits jobs to fit."""

DEFAULT_MAX_TOKENS = 2048  # Of a row.
# Rows times the longest row, of a request and of a merged batch; or `max_tokens` if that is more.
MAX_POSITIONS = 32_768
MAX_TEXT_BYTES_PER_POSITION = 32
MAX_WAITING_BATCHES = 256  # Beside the one that runs.

MAX_REQUEST_BYTES = 16 * 2**20  # On both ports of `elmo-tf serve`.
MAX_REPLY_BYTES = 2**31 - 1  # gRPC's own limit, on any server.
