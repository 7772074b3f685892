"""`elmo-tf pipeline`: a corpus is cut into shards of text, and Apache Beam has each one embedded.

Only `job` and `beam_options` import Beam at their top, so that local workers start without it.
"""
