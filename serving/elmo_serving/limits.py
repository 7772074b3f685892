"""How large a request may be. The server refuses more, and the client splits jobs to fit."""

DEFAULT_MAX_TOKENS = 2048  # Of a row. An export cuts a longer one, and flags it.

MAX_REPLY_BYTES = 2**31 - 1  # gRPC's own limit, on any server.

# Those of `elmo-tf serve`, on both of its ports.
MAX_REQUEST_BYTES = 16 * 2**20
MAX_ROWS = 512
# Rows times the longest row. A single row may always be as long as the export allows.
MAX_POSITIONS = 32_768
# Text is measured by tokenising it, so that work needs a bound of its own.
MAX_TEXT_BYTES_PER_POSITION = 32
MAX_WAITING_REQUESTS = 128
THREADS_PER_PORT = MAX_WAITING_REQUESTS + 16  # More, so that a full queue is refused at once.
