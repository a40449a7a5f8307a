"""All that a checkpoint holds besides the weights. It is stored as JSON."""

from typing import Any, NotRequired, TypedDict


class ModelRecord(TypedDict):
    """A model with more to store derives its own record from this."""

    params: dict[str, Any]
    seed: int
    # Names, in the order of the weights. New data is aligned by them.
    genes: list[str]
    gene_aliases: NotRequired[dict[str, list[str]]]
    batches: list[str]
    # Where the counts, batches and labels were.
    layer: NotRequired[str]
    batch_key: str | None
    label_key: NotRequired[str | None]
    # The device, the steps and the speed; None before training.
    training: dict[str, Any] | None
    # The loss terms at each check.
    history: list[dict[str, float]]
