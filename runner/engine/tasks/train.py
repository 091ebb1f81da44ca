"""A training job, from the first thing that its process does to the last."""

import math
import signal
import threading
from typing import Any

from ...errors import RequestError
from ...jobs import tasks
from ...jobs.interrupts import ending_signals
from ...jobs.messages import Accepted, Activity, JobRequest, Notice, Outcome, Send
from ...runs.checkpoints import Checkpoint, checkpoint_name, newest_checkpoint, read_checkpoint
from ...runs.metrics import MetricsLog
from ..job_context import JobContext, describe_data, job_context, load_model_and_data
from ..placement.strict import enforce_placement
from ..training import workers
from ..training.diagnostics import write_diagnostics
from ..training.loop import Loop
from ..training.traced_steps import StepTracer
from ..training.trainer import Trainer
from ..training.warm_start import first_weights
from .target import implements


@implements(tasks.TRAIN)
def train(request: JobRequest, _: tasks.NoArguments, send: Send) -> Outcome:
    """Goes on from the folder's newest checkpoint, if it has one."""
    with job_context(request, send) as context:
        trainer, tracer = _build(request, context, send)
        metrics_log, collectives = MetricsLog(request.folder), context.distribution.collectives
        loop = Loop(trainer, tracer, request.config, request.folder, metrics_log, send)
        _begin(request, trainer, loop, send)
        send(Accepted(loop.step))
        if collectives:
            workers.adopt_chiefs_state(collectives, trainer, loop.step)
        loop.state.measured |= _cache_features(request, trainer, loop.step, send)
        stop = _stop_on_signal()
        loop.run(
            stop,
            lambda steps: workers.announce_steps(collectives, steps, stop) if collectives else None,
        )
        if collectives:
            workers.stop_workers(collectives, loop.is_done)
    if not loop.is_done:
        checkpoint = checkpoint_name(loop.step) if loop.step else None
        return Outcome("interrupted", loop.step, checkpoint=checkpoint)
    tracer.write_report(loop.state.measured.get("perf/input_wait_share"))
    return _finish(request, trainer, loop, metrics_log, send)


@implements(tasks.TRAIN_AS_WORKER)
def train_as_worker(request: JobRequest, _: tasks.NoArguments, send: Send) -> Outcome:
    """The job of every worker but the chief: the same steps, and nothing else."""
    with job_context(request, send) as context:
        trainer, tracer = _build(request, context, send)
        collectives = context.distribution.collectives
        assert collectives is not None
        step = workers.adopt_chiefs_state(collectives, trainer, 0)
        _cache_features(request, trainer, step, send)
        stop = _stop_on_signal()
        while isinstance(order := workers.await_steps(collectives, step, stop), int):
            advance = tracer.inspect if tracer.steps_wanted_after(step) else trainer.advance
            step += advance(step, order).steps
    return order


def _build(request: JobRequest, context: JobContext, send: Send) -> tuple[Trainer, StepTracer]:
    model, data = load_model_and_data(request, send)
    send(describe_data(request, data, train=data.train, validation=data.validation))
    send(Activity("building the model"))
    trainer = Trainer(request, context.distribution, model, data)
    if (size := trainer.plan.batch_size) < (replicas := context.distribution.replicas.count):
        text = (
            f"train.batch_size={size} is too small to share among {replicas} replicas, so they "
            "take turns, and are slower than one.\nIt counts the examples of all of them: "
            f"try train.batch_size={32 * replicas}."
        )
        send(Notice(text, is_warning=True))
    enforce_placement(context.distribution)
    if collectives := context.distribution.collectives:
        workers.require_same_job(collectives, request, trainer)
    trainer.initialize()
    return trainer, StepTracer(request, context, trainer, send)


def _cache_features(
    request: JobRequest, trainer: Trainer, step: int, send: Send
) -> dict[str, float]:
    if request.config.train.cache_features and trainer.cache is None:
        reason = "it needs train.trainable=head, and a model that has split_at_head"
        send(Notice(f"train.cache_features has no effect: {reason}."))
    trainer.cache_features(
        step, lambda done, total: send(Activity("caching features", done, total))
    )
    seconds = trainer.cache and trainer.cache.seconds
    return {"perf/cache_seconds": seconds} if seconds else {}


def _begin(request: JobRequest, trainer: Trainer, loop: Loop, send: Send) -> None:
    checkpoint = newest_checkpoint(request.folder, lambda text: send(Notice(text, is_warning=True)))
    if checkpoint is None:
        trainer.start(first_weights(request, trainer, send))
        return
    _require_same_experiment(checkpoint, trainer)
    loop.continue_from(checkpoint)
    send(Notice(f"Going on from the checkpoint of step {checkpoint.step:,}."))


def _require_same_experiment(checkpoint: Checkpoint, trainer: Trainer) -> None:
    data = trainer.data
    if (checkpoint.data_fingerprint, checkpoint.spec) != (data.fingerprint, data.spec):
        raise RequestError(
            "The data has changed since the run began, so going on would be another experiment.",
            "Put the data back, or start a new run from these weights with train.init_from=RUN.",
        )
    if checkpoint.step > trainer.plan.total_steps:
        raise RequestError(
            f"The run is at step {checkpoint.step:,}, past the {trainer.plan.total_steps:,} asked.",
            f"Set train.steps={checkpoint.step} or more.",
        )


def _stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in ending_signals():
        signal.signal(number, lambda *_: stop.set())
    return stop


def _finish(
    request: JobRequest, trainer: Trainer, loop: Loop, metrics_log: MetricsLog, send: Send
) -> Outcome:
    send(Activity("writing the reports"))
    state, reported_step, evaluation = loop.state, loop.step, loop.evaluation
    best = None if state.best_step is None else checkpoint_name(state.best_step)
    if best and not (request.folder / best).exists():
        best = None
    summary: dict[str, Any] = {}
    if request.config.train.patience and best and state.best_step is not None:
        reported_step, evaluation = state.best_step, None
        trainer.restore(read_checkpoint(request.folder / best).arrays, reported_step)
        summary = {"best_step": reported_step, "stopped_early": loop.out_of_patience}
        if loop.out_of_patience:
            monitor = request.config.train.monitor
            send(Notice(f"Stopped early: {monitor} was best at step {reported_step:,}."))
    evaluation = evaluation or trainer.evaluate()
    if summary:
        at_best = {key.replace("eval/", "best/"): x for key, x in evaluation.metrics.items()}
        metrics_log.record(loop.step, at_best)
    metrics_log.record(loop.step, state.measured)
    write_diagnostics(request.folder, trainer, evaluation, send)
    if request.config.tracking.log_model:
        from .export import save_for_mlflow

        save_for_mlflow(request, request.folder / checkpoint_name(reported_step), send)
    metrics = evaluation.metrics | state.measured
    return Outcome(
        "finished",
        loop.step,
        metrics={key: value for key, value in metrics.items() if math.isfinite(value)},
        summary=summary | dict(trainer.model.summarize(trainer.weight_values())),
        checkpoint=checkpoint_name(reported_step),
        best_checkpoint=best,
    )
