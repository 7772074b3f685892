"""The six tasks of the paper. Their public interface is the command `elmo-tf task`."""
