"""Checks the project on this machine's GPU, and prints a short report."""

import argparse
import os
import subprocess
import sys
import time

from tests.support import ROOT

PYTEST = "-m", "pytest", "--quiet"
STEPS = {
    "parity": [*PYTEST, "tests/elmo_tf/test_parity.py", "tests/gpu/test_embedding.py"],
    "keras": [*PYTEST, "tests/test_docs.py", "-k", "keras or serving.md or speed.md"],
    "training": [
        *PYTEST,
        "tests/training/test_step.py::test_three_steps_are_those_of_numpy[1]",
        "tests/gpu/test_training.py",
    ],
    "export": [
        *PYTEST,
        "tests/serving/test_export.py::test_every_signature_through_the_cpp_loader[standard]",
        "tests/serving/test_merging.py::test_a_bilm_answers_each_caller_as_if_alone",
        "tests/serving/test_keras_export.py::test_a_keras_file_in_the_cpp_loader_and_on_both_ports",
    ],
    "benchmark": ["-m", "benchmarks.device"],
}
SMALL_BENCHMARK = "--architecture", "mini", "--sentences", "64", "--modes", "float32", "TF32"
LOGS = ROOT / "build" / "gpu"


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--rehearse", action="store_true", help="run the steps on the CPU")
    flags = parser.parse_args(arguments)
    print("A rehearsal on the CPU. It says nothing of GPUs." if flags.rehearse else hardware())
    LOGS.mkdir(parents=True, exist_ok=True)
    passed = [run(step, flags.rehearse) for step in flags.only]
    return 0 if all(passed) else 1


def hardware():
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        sys.exit(
            "TensorFlow sees no GPU, so nothing was tested. Check that nvidia-smi lists one, and "
            "that tensorflow[and-cuda] is installed: see docs/speed.md."
        )
    names = [tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in gpus]
    return f"TensorFlow {tf.__version__} on {', '.join(map(str, names))}"


def run(step, rehearse):
    """Each step has a process of its own, so that a crash costs only that step."""
    command, log, start = STEPS[step], LOGS / f"{step}.log", time.monotonic()
    settings = {"ELMO_TF_TEST_DEVICE": "GPU", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    if rehearse:
        settings |= {"ELMO_TF_TEST_DEVICE": "CPU", "CUDA_VISIBLE_DEVICES": "-1"}
        command = [*command, *SMALL_BENCHMARK] if step == "benchmark" else command
    if step != "benchmark":  # For the tests' own child processes.
        settings["NVIDIA_TF32_OVERRIDE"] = "0"
    done = subprocess.run(
        [sys.executable, *command],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        errors="replace",
    )
    log.write_text(done.stderr + done.stdout)
    if done.returncode:
        outcome = f"FAILED  see {os.path.relpath(log)}"
    elif step == "benchmark":
        outcome = f"ok\n{done.stdout}"
    else:
        outcome = f"ok      {done.stdout.splitlines()[-1].partition(' in ')[0]}"
    print(f"{step:<10}{time.monotonic() - start:5.0f} s  {outcome}", flush=True)
    return not done.returncode


if __name__ == "__main__":
    sys.exit(main())
