"""Run `tod` with the user simulator disabled: no option gives augmentation without it."""

from unittest import mock

from tod_cli.cli.app import main
from tod_cli.simulation.rollout import generate_examples
from tod_cli.training.data.dataset import build_dataset


def run_without_simulator() -> None:
    """Run the command in `sys.argv` while the dataset builder gets no synthetic examples."""
    with mock.patch(f"{build_dataset.__module__}.{generate_examples.__name__}", return_value=()):
        main()


if __name__ == "__main__":
    run_without_simulator()
