"""Which devices train."""

import os
from typing import NamedTuple

import tensorflow as tf

from elmo_tf.engines.cores import usable_cores
from elmo_tf.errors import InputError


class Devices(NamedTuple):
    strategy: tf.distribute.Strategy
    is_chief: bool  # Only the chief writes files and reports.

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync


def choose_devices(count: int | None = None) -> Devices:
    """The machines in `TF_CONFIG`, or else `count` devices here: by default all GPUs, or the CPU.

    Call it before TensorFlow runs anything.
    """
    gpus = tf.config.list_physical_devices("GPU")
    if gpus and count:
        if count > len(gpus):
            raise InputError(f"{count} devices were asked for, but {len(gpus)} GPUs are visible.")
        tf.config.set_visible_devices(gpus[:count], "GPU")
    if not gpus and usable_cores() <= 2:
        # A core for each direction beats sharing each small product between two.
        tf.config.threading.set_intra_op_parallelism_threads(1)

    if os.environ.get("TF_CONFIG"):
        # Left to choose, TensorFlow sends the GPUs' gradients through their hosts and gRPC.
        ways = tf.distribute.experimental.CommunicationImplementation
        way = ways.NCCL if gpus else ways.AUTO
        options = tf.distribute.experimental.CommunicationOptions(implementation=way)
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy(None, options)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster and a task: {error}") from None
        return Devices(strategy, strategy.extended.should_checkpoint)
    if not gpus and count and count > 1:
        logical = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], logical
        )
    devices = tf.config.list_logical_devices("GPU" if gpus else "CPU")[: count or len(gpus) or 1]
    if len(devices) > 1:
        return Devices(tf.distribute.MirroredStrategy([device.name for device in devices]), True)
    return Devices(tf.distribute.get_strategy(), True)
