"""The weights that a new run starts from. Whatever does not fit is an error, or else is told."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...config.weights import NO_WEIGHTS
from ...contract import Array, DataSpec
from ...errors import RequestError, nearest
from ...jobs.messages import JobRequest, Notice, Send
from ...scopes import HEAD, in_any_scope, in_scope, require_matches
from ..model.load import weights_are_the_runners
from .trainer import Trainer
from .weight_sources import Source, read_source

Shapes = Mapping[str, tuple[int, ...]]
_MOST_LISTED = 3


def first_weights(request: JobRequest, trainer: Trainer, send: Send) -> Mapping[str, Array]:
    """Values by variable path. The other variables keep their initialisers'."""
    config, model = request.config, trainer.model
    weights = config.model["weights"] if weights_are_the_runners(config) else None
    name = config.train.init_from or weights or NO_WEIGHTS
    source = None if name == NO_WEIGHTS else read_source(str(name), model, send)
    shapes = {path: tuple(variable.shape) for path, variable in trainer.weights.items()}
    known = [*shapes, *(source.values if source else ())]
    # A head that the model has only at other image sizes may be named all the same.
    known += [f"{scope}/" for scope in model.head_scopes]
    excluded = require_matches(
        "train.exclude_scopes", config.train.exclude_scopes, model.head_scopes, known
    )
    restored: Mapping[str, Array] = {}
    if source:
        heads = model.head_scopes or (HEAD,)
        restored = choose_weights(source, shapes, trainer.data.spec, heads, excluded, send)
    values = {**model.initial_weights(trainer.data.train), **restored}
    loaded = {x.path for x in trainer.network.weights if getattr(x, "is_loaded", False)}
    _tell_counts(trainer, source, {*restored, *loaded}, {*values, *loaded}, send)
    return values


def choose_weights(
    source: Source,
    shapes: Shapes,
    spec: DataSpec,
    heads: Sequence[str],
    excluded: Sequence[str],
    send: Send,
) -> dict[str, Array]:
    """The source's values for all variables but the excluded ones and the heads of other tasks."""
    _require_same_features(source, spec)
    if source.trained_on and source.trained_on.vocabularies != spec.vocabularies:
        text = (
            f"{source.name} has other vocabularies, so its weights stand for other words.\n"
            "Use the same vocabularies, or name the layers after them in train.exclude_scopes."
        )
        send(Notice(text, is_warning=True))
    wanted = {path: shape for path, shape in shapes.items() if not in_any_scope(path, excluded)}
    present = [head for head in heads if any(in_scope(path, head) for path in wanted)]
    reset, reason = _heads_to_reset(source, wanted, spec, present)
    if reason and not (present or excluded):
        raise RequestError(
            f"The head must be reset, since {reason}, but the model has no scope called head.",
            "Name its last layer in train.exclude_scopes, or in the model's head_scopes.",
        )
    wanted = {path: shape for path, shape in wanted.items() if not in_any_scope(path, reset)}
    unused = [
        p for p in source.values if p not in shapes and not in_any_scope(p, [*heads, *excluded])
    ]
    if not wanted:
        raise RequestError(
            f"Nothing is left to take from {source.name}.", "Narrow train.exclude_scopes."
        )
    _require_fit(source, wanted, unused)
    if reset:
        send(Notice(f"Reset {' and '.join(reset)}: {reason}."))
    if spec.class_names and source.trained_on is None and set(present) - set(reset):
        send(
            Notice(
                "The head is kept, since the source has as many classes, but it does not name "
                "them. If they are other classes, or in another order: train.exclude_scopes=head"
            )
        )
    return {path: source.values[path] for path in wanted}


def _heads_to_reset(
    source: Source, shapes: Shapes, spec: DataSpec, heads: Sequence[str]
) -> tuple[Sequence[str], str]:
    """The heads, and the reason."""
    ours = spec.class_names
    theirs = source.trained_on.class_names if source.trained_on else ours
    counts = [len(theirs)] + [
        saved.shape[-1]
        for path, shape in shapes.items()
        if in_any_scope(path, heads) and ours and shape[-1:] == (len(ours),)
        if (saved := source.values.get(path)) is not None
        if saved.ndim == len(shape) and saved.shape[:-1] == shape[:-1]
    ]
    if other := [count for count in counts if count != len(ours)]:
        return heads, f"the source has {other[0]:,} classes, and the data has {len(ours):,}"
    if pairs := [pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1]]:
        return heads, "the source has the class {} where the data has {}".format(*pairs[0])
    absent = [head for head in heads if not any(in_scope(path, head) for path in source.values)]
    if absent and source.is_published:
        return absent, "the source has no such head"
    return [], ""


def _require_same_features(source: Source, spec: DataSpec) -> None:
    theirs = source.trained_on.feature_names if source.trained_on else ()
    if theirs and spec.feature_names and theirs != spec.feature_names:
        raise RequestError(
            f"{source.name} was trained on the columns {', '.join(theirs)}; "
            f"this data has {', '.join(spec.feature_names)}.",
            f"Use the same ones in the same order: data.features=[{','.join(theirs)}]",
        )


def _require_fit(source: Source, shapes: Shapes, unused: Sequence[str]) -> None:
    saved = source.values
    missing = [path for path in shapes if path not in saved]
    misshapen = [path for path in shapes if path in saved and saved[path].shape != shapes[path]]
    if not (missing or misshapen or unused):
        return
    if len(missing) == len(shapes):
        raise RequestError(
            f"{source.name} is of another model: its variables are under {_tops(saved)}, "
            f"and this model's are under {_tops(shapes)}.",
            "Choose the model that it was trained with, such as model=inception_v3.",
        )

    def guess(path: str) -> str:
        return f"{path} (is it {meant}?)" if (meant := nearest(path, unused)) else path

    def both_shapes(path: str) -> str:
        return f"{path} is {list(saved[path].shape)} there and {list(shapes[path])} here"

    lines = [
        *_some("Not in the source", [*map(guess, missing[:_MOST_LISTED])], len(missing)),
        *_some("Of another shape", [*map(both_shapes, misshapen)], len(misshapen)),
        *_some("Not in the model", sorted(unused), len(unused)),
    ]
    scopes = sorted({"/".join(p.split("/")[:-1][:2]) or p for p in [*missing, *misshapen, *unused]})
    raise RequestError(
        "\n".join([f"{source.name} does not fit the model.", *lines]),
        "Use the model settings and the image size that it was trained with, or add to "
        f"train.exclude_scopes what should start afresh: [{','.join(scopes)}]",
    )


def _some(heading: str, examples: Sequence[str], count: int) -> Iterator[str]:
    if count:
        more = f"; and {count - _MOST_LISTED} more" if count > _MOST_LISTED else ""
        yield f"  {heading}: {'; '.join(examples[:_MOST_LISTED])}{more}"


def _tops(paths: Collection[str]) -> str:
    return ", ".join(sorted({path.split("/")[0] for path in paths})[:_MOST_LISTED]) or "no scope"


def _tell_counts(
    trainer: Trainer,
    source: Source | None,
    restored: Collection[str],
    given: Collection[str],
    send: Send,
) -> None:
    learnable = {variable.path for variable in trainer.network.trainable_weights}
    stages = [trainer.trainable_in(stage) for stage in trainer.plan.stages]
    frozen, total = learnable - stages[0], len(trainer.weights)
    if not (source or frozen):
        return
    statistics = f", and {total - len(learnable)} are statistics" * (total > len(learnable))
    origin = f"Starting from {source.name}. " if source else ""
    send(
        Notice(
            f"{origin}Of {total} variables: {len(restored)} restored, {total - len(restored)} "
            f"reset; {len(frozen)} frozen, {len(stages[0])} trainable{statistics}."
        )
    )
    if never_set := sorted(learnable.difference(given, *stages)):
        send(
            Notice(
                f"{len(never_set)} variables, such as {never_set[0]}, are frozen at their first, "
                "untrained values.\nRestore them with train.init_from or model.weights, or add "
                "them to train.trainable.",
                is_warning=True,
            )
        )
