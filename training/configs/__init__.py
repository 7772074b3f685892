"""The named training configs, each a bilm-tf options file."""
