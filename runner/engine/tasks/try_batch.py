"""A few steps of each stage with one batch size, for the memory that they need."""

import tensorflow as tf

from ...jobs import tasks
from ...jobs.messages import JobRequest, Send
from ..job_context import job_context, load_model_and_data
from ..training.timing import peak_memory_bytes
from ..training.trainer import Trainer
from .target import implements


@implements(tasks.TRY_BATCH)
def try_batch(request: JobRequest, _: tasks.NoArguments, send: Send) -> tasks.BatchTrialResult:
    with job_context(request, send) as context:
        model, data = load_model_and_data(request, send)
        try:
            trainer = Trainer(request, context.distribution, model, data)
            trainer.initialize()
            trainer.start({})
            for stage in trainer.plan.stages:
                for _step in range(2):  # the second runs beside a full input pipeline
                    trainer.advance(stage.start, 1)
            fits = True
        except (tf.errors.ResourceExhaustedError, MemoryError):
            fits = False
        gpu = context.gpu_metrics(request)
    share = gpu["perf/peak_gpu_memory_mb"] / gpu["session/gpu_memory_limit_mb"] if gpu else 0
    return {
        "fits": fits,
        "examples": len(data.train),
        "gpu_share": share,
        "host_bytes": peak_memory_bytes(),
    }
