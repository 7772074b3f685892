"""The page of `elmo-tf explore`: its server, and what that answers."""
