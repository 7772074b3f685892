"""How large a request may be. The server refuses more, and the client splits jobs to fit."""

MAX_REQUEST_BYTES = 16 * 2**20
MAX_ROWS = 512  # Also max_batch_size in batching.config.
# Rows times the longest row. A single row may always be as long as the export allows.
MAX_POSITIONS = 32_768
MAX_WAITING_REQUESTS = 128
