"""The options of a training run. They are stored with the run, so `--resume` needs none."""

from datetime import date

from msgspec import Struct, field

from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions


class TrainingConfig(Struct, frozen=True, kw_only=True):
    """The options of a run. None selects the default of the initial model or the architecture.

    The encoded field names are stored in `model.json`.
    """

    data: tuple[str, ...] = ()
    # A model directory. Without one, training starts from the pretrained backbone.
    initial_checkpoint: str | None = field(default=None, name="start")
    arch: str | None = None
    backbone: str | None = None
    variant: str | None = None
    # A model directory. The student learns its output distribution as well as the labels.
    teacher: str | None = None
    student_layer_count: int | None = field(default=None, name="layers")
    saclog_modules: tuple[str, ...] = field(default=(), name="saclog")
    domain: str | None = None
    minutes: float | None = None
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = field(default=None, name="rate")
    # The weight of the initial checkpoint in the final parameter average.
    weight_averaging_ratio: float = field(default=0.0, name="blend")
    seed: int = 0
    use_synthetic_data: bool = field(default=True, name="generated")
    use_schema_transfer: bool = field(default=False, name="transfer")
    train_responses: bool = field(default=True, name="replies")
    repair_labels: bool = False
    today: date
    log_options: LogOptions = DEFAULT_LOG_OPTIONS
