"""What a model and a data source must provide. Built-in ones use nothing more than a user's can."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from .errors import RequestError

# Named here so that this module can be imported without TensorFlow.
Tensor: TypeAlias = Any
Network: TypeAlias = Any  # a Keras 3 model or layer, called as network(inputs, training=...)
Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Split:
    """Examples, one to a row. Targets are class numbers or, without classes, real values."""

    inputs: Array
    targets: Array

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array | slice) -> "Split":
        """The examples at these row numbers."""
        return Split(self.inputs[rows], self.targets[rows])


@dataclass(frozen=True)
class DataSpec:
    """What one example looks like. It is saved with every checkpoint."""

    input_shape: tuple[int, ...]
    input_dtype: str = "float32"
    class_names: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()
    target_name: str = "y"

    @property
    def target_dtype(self) -> str:
        """The type in which the model's loss gets its targets."""
        return "int64" if self.class_names else self.input_dtype

    @property
    def is_image(self) -> bool:
        """Whether an input is height × width × channels. Images are RGB, in 0 to 255."""
        return len(self.input_shape) == 3


@dataclass(frozen=True)
class Data:
    """A loaded data set.

    Without `prepare`, the rows of `inputs` go to the network as they are. With it, they may be
    anything small, such as paths: `prepare(row, seed)` makes one input with TensorFlow ops, in
    the background. `seed` is for stateless random ops in training, and None in evaluation.
    """

    spec: DataSpec
    train: Split
    validation: Split
    prepare: Callable[[Tensor, Tensor | None], Tensor] | None = None
    fingerprint: str = ""
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LoadContext:
    """What the runner knows that a data source may need."""

    seed: int = 0
    image_size: int = 224  # the model's, for a source that was not given one
    on_progress: Callable[[int, int], None] = lambda done, total: None
    # Set when the data is for a trained model, whose classes and columns it has to match.
    trained_on: DataSpec | None = None


class DataSource(ABC):
    """Reached by `data._target_`; the section's other keys are its constructor's arguments."""

    @abstractmethod
    def load(self, context: LoadContext) -> Data:
        """Reads the examples. The same `context.seed` must give the same split."""


class Model(ABC):
    """Reached by `model._target_`; the section's other keys are its constructor's arguments."""

    # True where a step is so small that dispatching its ops costs more than computing them.
    compiles_well = False
    # The scopes that the word "head" stands for.
    head_scopes: tuple[str, ...] = ()
    # Pixels a side that an image model was designed for.
    image_size = 224

    @abstractmethod
    def build(self, spec: DataSpec) -> Network:
        """Makes a Keras model for examples like `spec`.

        It scales its own input, so an export cannot disagree with it.
        """

    @abstractmethod
    def loss(self, outputs: Any, targets: Tensor) -> Tensor:
        """From the network's outputs and the targets of a batch, one loss per example.

        Training adds the network's own `losses`, such as weight decay.
        """

    @abstractmethod
    def predict(self, outputs: Any) -> Mapping[str, Tensor]:
        """From the network's outputs: `label`, `probabilities` and `logits` for classes, or
        `value` for real targets.
        """

    def metrics(self, outputs: Any, targets: Tensor) -> Mapping[str, Tensor]:
        """From a batch, as for `loss`: each metric's value per example. Their means are logged."""
        return {}

    def split_at_head(self, network: Network) -> tuple[Callable[..., Any], Network] | None:
        """For `train.cache_features`: `body(inputs)`, one tensor of features in inference mode,
        and `head(features, training=...)`, which makes the network's outputs of them.
        """
        return None

    def initial_weights(self, train: Split) -> Mapping[str, Array]:
        """Values, by variable path, that replace the initialisers' when training starts anew."""
        return {}

    def published_weights(self, file: Path | None) -> Mapping[str, Array]:
        """The ImageNet weights by variable path: downloaded, or from a file in the same format."""
        raise RequestError(
            f"{type(self).__name__} has no published weights, and reads no file of them.",
            "Start from a run with train.init_from=RUN, or from scratch with model.weights=none.",
        )

    def summarize(self, weights: Mapping[str, Array]) -> Mapping[str, Any]:
        """What `result.json` should say of the trained weights, which come by variable path."""
        return {}
