"""Trains biLMs. Its public interface is the command `elmo-tf train`."""
