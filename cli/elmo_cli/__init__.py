"""The command `elmo-tf`: flags and dispatch only."""
