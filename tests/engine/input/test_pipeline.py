"""The input pipeline keeps to the job's share of the cores."""

import threading
import time

import numpy as np
import pytest
import tensorflow as tf

from tfrig.contract import Data, DataSpec, Split
from tfrig.engine.input.feeds import training_feed
from tfrig.engine.model.data import completed


@pytest.mark.parametrize("threads", [1, 3])
def test_no_more_examples_are_prepared_at_once_than_the_job_has_cores(threads):
    busy, at_once = set(), []

    def slowly(row):
        busy.add(threading.get_ident())
        at_once.append(len(busy))
        time.sleep(0.01)
        busy.remove(threading.get_ident())
        return row

    split = Split(np.zeros((32, 1), np.float32), np.zeros(32, np.float32))
    data = Data(
        DataSpec((1,)), split, split, prepare=lambda x, _: tf.numpy_function(slowly, [x], x.dtype)
    )
    roomy = tf.compat.v1.ConfigProto(
        inter_op_parallelism_threads=8, use_per_session_threads=True, device_count={"GPU": 0}
    )
    with tf.Graph().as_default(), tf.compat.v1.Session(config=roomy) as session:
        feed = training_feed(completed(data), 32, range(32), seed=0, threads=threads)
        batch, _ = feed.batch(tf.constant(0))
        feed.seek(session, 0)
        session.run(batch)
    assert len(at_once) >= 32
    assert max(at_once) <= threads
    assert (max(at_once) > 1) == (threads > 1)
