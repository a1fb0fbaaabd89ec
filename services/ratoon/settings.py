"""A project's settings: the one definition behind the command, the admin route and the reference page."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ratoon import licences
from ratoon.errors import Invalid, checked
from ratoon.text import Text

StrategyName = Literal[
    "auto", "refit", "deep", "naive", "replay", "lwf", "ewc", "expand",
    "mclc", "derpp", "gem", "agem", "cumulative", "joint",
]  # fmt: skip
Licence = Annotated[Text, Field(pattern=r"[^\W_]"), AfterValidator(licences.spelt)]


# `preset=NAME` stands for several settings. Paper 2's are its table 3 and section 3.1.
PRESETS = {
    "paper2": {
        "optimiser": "sgd",
        **{"learning_rate": 0.01, "base_schedule": "steps", "batch_size": 32, "base_epochs": 60},
        **{"update_learning_rate": 0.001, "update_batch_size": 16, "update_epochs": 60, "patience": 60},
    },
    "paper3": {"backbone": "resnet50.a1_in1k", "image_size": 224, "fusion": "attention"},
}
# What a task changes in the defaults. Those for counting are paper 3's settings.
TASK_DEFAULTS: dict[str, dict[str, object]] = {
    "count": {"modalities": ["depth", "thermal"], "triage": False, "gate_tolerance": 0.1}
    | {"batch_size": 8, "base_epochs": 30, "update_epochs": 30, "patience": 30, "buffer_size": 80, "ewc_weight": 2}
}
# The values of settings that only the other task can use.
FOREIGN: dict[str, dict[str, tuple[object, ...]]] = {
    "classify": {"strategy": ("mclc",)},
    "count": {"strategy": ("lwf", "expand"), "triage": (True,), "precision": ("int8",), "buffer_size": (None,)},
}


def _split(value: object) -> object:
    """A command line gives a list as `5,25`, and an empty one as `none`."""
    if not isinstance(value, str):
        return value or []
    return [word.strip() for word in value.strip("[]").split(",") if word.strip() not in ("", "none")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    task: Literal["classify", "count"] = Field(
        "classify", description="What the model predicts: a name, or a leaf count"
    )
    modalities: Annotated[list[Literal["depth", "thermal"]], BeforeValidator(_split)] = Field(
        [], max_length=2, description="Counting: what an observation may have beside its photo"
    )
    strategy: StrategyName = Field("auto", description="How a run learns")
    k: int = Field(2, ge=1, le=10**6, description="Every K-th increment starts a run")
    increment_size: int = Field(100, ge=1, le=10**9, description="Verified observations that seal an increment")
    increment_days: float = Field(
        14, gt=0, le=36500, description="Days after which a part-filled increment is sealed anyway"
    )
    holdout_share: float = Field(0.2, gt=0, le=0.5, description="Share of new groups that only the gate sees")
    calibration_share: float = Field(
        0.05, ge=0, le=0.3, description="Share of new groups kept for early stopping and for scaling scores"
    )
    min_class_photos: int = Field(3, ge=1, description="Training photos that a class needs to enter the model")

    excluded_licences: Annotated[list[Licence], BeforeValidator(_split)] = Field(
        [],
        max_length=100,
        description="Photos under these are neither trained on nor exported, as in `CC-BY-NC,unstated`",
    )

    contributor_daily_mb: float = Field(
        250, gt=0, le=10**9, description="Megabytes that one contributor's uploads may store in a day"
    )
    contributor_daily_photos: int = Field(
        5000, ge=1, le=10**9, description="Photos that one contributor's uploads may store in a day"
    )
    key_daily_mb: float = Field(
        20_000, gt=0, le=10**9, description="Megabytes that all the devices of one enrolment key may store in a day"
    )
    key_daily_photos: int = Field(
        100_000, ge=2, le=10**9, description="Photos that all the devices of one enrolment key may store in a day"
    )
    rejected_days: float = Field(
        30, ge=0, le=36500, description="Days after which the bytes of a rejected or withdrawn photo are deleted"
    )

    triage: bool = Field(True, description="Whether the worker scores uploads with the teacher")
    auto_accept: bool = Field(
        True, description="Whether uploads may be accepted without an expert, once that is proven safe"
    )
    toxic_list: Literal["missing", "loaded", "none_applies"] = Field(
        "missing", description="Nothing is accepted automatically while this is `missing`"
    )
    audit_share: float = Field(
        0.02, ge=0.005, le=1, description="Least share of what could be accepted that an expert checks anyway"
    )
    experts: int = Field(
        2, ge=1, le=9, description="Experts who have to agree on a toxic, look-alike or often confused species"
    )
    solo_review: bool = Field(
        False, description="Whether one curator's blind review on a later day counts as another expert's"
    )

    gate_rule: Literal["near_best", "meets_incumbent"] = Field(
        "near_best", description="near_best: within gate_tolerance of the best release; meets_incumbent: paper 1's rule"
    )
    gate_tolerance: float = Field(
        0.01,
        ge=0,
        le=1,
        description="Top-1 that a candidate may lose beyond chance (0.01 is a point); for counts, a share of MSE",
    )

    gate_photos: int = Field(
        5000, ge=100, description="The gate scores a sample of about this many of a larger holdout"
    )
    gate_old_class_loss: float = Field(
        0.05, ge=0, le=1, description="Top-1 that a candidate with new classes may lose on the old ones"
    )
    gate_domain_rise: float = Field(
        0.5, ge=0, description="Counting: the share that a candidate may add to the MSE of any one domain"
    )
    size_budget_mb: float | None = Field(None, gt=0, description="The gate refuses an artifact of more megabytes")

    rollout_stages: Annotated[
        list[Annotated[int, Field(ge=1, le=99)]], BeforeValidator(_split), AfterValidator(sorted)
    ] = Field([5, 25], max_length=20, description="Percentages of the fleet that get a release in turn, before all do")
    rollout_stage_hours: float = Field(24, ge=0, le=10**5, description="The least time in each stage")
    rollout_fleet: int = Field(50, ge=0, description="A fleet smaller than this skips the percentage stages")
    rollout_failure_share: float = Field(
        0.05, ge=0, le=1, description="Share of the devices that tried a release which may fail before it is reverted"
    )
    shared_caching: bool = Field(
        False, description="Whether a CDN may keep manifests and models, and so give them to anyone who asks it"
    )
    manifest_days: float = Field(30, ge=1, le=3650, description="How long a signed manifest is valid")

    backbone: Text | None = Field(None, description="A timm model name; unset, the strategy chooses")
    backbone_weights: Text | None = Field(
        None, description="A .safetensors file on the worker, read instead of downloading the backbone"
    )
    image_size: int | None = Field(
        None, ge=16, le=1024, description="Side of the model's input, in pixels; unset, the strategy chooses"
    )
    precision: Literal["auto", "int8", "fp16"] = Field(
        "auto", description="Number format of the artifact; `auto` is int8 unless that scores clearly lower"
    )
    from_scratch: bool = Field(
        False, description="Start from the pretrained backbone, and not the released one; for one run"
    )
    seed: int = Field(42, ge=0, lt=2**32, description="Seed for sampling, augmentation and new weights")

    time_budget_minutes: float | None = Field(
        720, gt=0, description="A run shortens its training so as to end within about this long"
    )
    field_weight: float = Field(
        4, ge=1, description="The most imported photos that one field photo counts for, while field photos are few"
    )

    teacher: Text = Field(
        "vit_small_patch14_dinov2.lvd142m", description="Deep runs and triage: the teacher's timm name"
    )
    teacher_weights: Text | None = Field(
        None, description="Deep runs: a .safetensors file on the worker, read instead of downloading the teacher"
    )
    teacher_size: int = Field(154, ge=16, le=1024, description="Deep runs: side of the teacher's input, in pixels")
    teacher_photos: int = Field(30_000, ge=2, description="Deep runs: the most photos to learn from")
    deep_steps: int = Field(2000, ge=1, description="Deep runs: the most steps, of 32 photos each")
    deep_epochs: int = Field(
        10, ge=1, description="Deep runs: passes over the photos, within 375 steps and `deep_steps`"
    )

    data_policy: Literal["since_release", "kth_increment"] = Field(
        "since_release",
        description="Gradient strategies: train on all increments since the last release, or only on the K-th",
    )
    base_epochs: int = Field(8, ge=1, description="Gradient strategies: epochs of the first run")
    update_epochs: int = Field(3, ge=1, description="Gradient strategies: epochs of each later run")
    learning_rate: float = Field(1e-4, gt=0, description="Gradient strategies: the learning rate")
    update_learning_rate: float | None = Field(
        None, gt=0, description="Gradient strategies: after the first run, if another"
    )
    optimiser: Literal["adam", "sgd"] = Field(
        "adam", description="Gradient strategies: `sgd` has momentum 0.5 and weight decay 0.0005"
    )
    base_schedule: Literal["constant", "steps"] = Field(
        "constant", description="Gradient strategies: `steps` cuts the first run's rate tenfold at 3, 4 and 5 sixths"
    )
    batch_size: int = Field(16, ge=2, le=4096, description="Gradient strategies: photos in a step")
    update_batch_size: int | None = Field(
        None, ge=2, le=4096, description="Gradient strategies: after the first run, if another"
    )
    patience: int = Field(2, ge=1, description="Gradient strategies: epochs without a lower loss before stopping")
    base_stops_on: Literal["calibration", "training"] = Field(
        "calibration", description="Gradient strategies: the loss that stops the first run early"
    )
    replay_per_class: int = Field(10, ge=1, description="Strategies with a buffer: its photos of each class")
    buffer_size: int | None = Field(
        None, ge=1, le=10**6, description="Strategies with a buffer: its photos in all, instead of `replay_per_class`"
    )
    fusion: Literal["attention", "concatenation", "mean_variance"] = Field(
        "attention", description="Gradient strategies, counting: how the modalities are joined"
    )
    lwf_alpha: float = Field(0.7, ge=0, le=1, description="`lwf`: weight of the distillation loss")
    lwf_temperature: float = Field(2, gt=0, description="`lwf`: temperature of the distillation loss")
    ewc_weight: float = Field(1000, ge=0, description="`ewc` and `expand`: weight of the Fisher penalty")
    expand_auxiliary: float = Field(1, ge=0, description="`expand`: weight of the auxiliary loss")
    expand_keep: float = Field(0.7, gt=0, le=1, description="`expand`: share of a new extractor's channels to aim for")

    @model_validator(mode="after")
    def _weights_are_no_pickle(self) -> Self:
        for name, file in (("backbone_weights", self.backbone_weights), ("teacher_weights", self.teacher_weights)):
            if file and not file.endswith(".safetensors"):
                raise ValueError(f"{name} is {file!r}; it must be a .safetensors file")
        return self

    @model_validator(mode="after")
    def _suits_the_task(self) -> Self:
        for name, values in FOREIGN[self.task].items():
            if (value := getattr(self, name)) in values:
                raise ValueError(f"{name} cannot be {value} in a project whose task is {self.task}")
        if self.modalities and not self.counts:
            raise ValueError("only a project whose task is count takes modalities")
        return self

    @property
    def counts(self) -> bool:
        return self.task == "count"

    def changed(self, changes: Mapping[str, object]) -> Self:
        changes = dict(changes)
        if (preset := changes.pop("preset", None)) is not None:
            if str(preset) not in PRESETS:
                raise Invalid(f"there is no preset {preset!r}; the presets are {', '.join(PRESETS)}")
            changes = PRESETS[str(preset)] | changes
        if (task := str(changes.get("task", self.task))) != self.task:
            plain = type(self)().model_dump(include=set(TASK_DEFAULTS.get(self.task, {})))
            changes = plain | TASK_DEFAULTS.get(task, {}) | changes
        for name in changes.keys() - type(self).model_fields.keys():
            close = difflib.get_close_matches(name, type(self).model_fields, n=1)
            raise Invalid(f"there is no setting {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
        return checked(type(self), self.model_dump() | changes)
