"""How large a request may be. The server refuses more, and the client splits jobs to fit."""

DEFAULT_MAX_TOKENS = 2048  # Of a row. An export cuts a longer one, and flags it.

MAX_REQUEST_BYTES = 16 * 2**20
MAX_ROWS = 512
# Rows times the longest row. A single row may always be as long as the export allows.
MAX_POSITIONS = 32_768
# Text is measured by tokenising it, so that work needs a bound of its own.
MAX_TEXT_BYTES_PER_POSITION = 32
MAX_WAITING_REQUESTS = 128
