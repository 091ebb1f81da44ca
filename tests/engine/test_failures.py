"""Errors that only a GPU raises, from their text."""

import pytest

from tests.harness import config_of
from tfrig.engine.failures import known_error


@pytest.mark.parametrize(
    "message",
    [
        "DNN library initialization failed. Look at the errors above for more details.",
        "Failed to get convolution algorithm. This is probably because cuDNN failed to initialize",
        "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
    ],
)
def test_cudnn_that_does_not_start_leads_to_the_doctor(message):
    assert "tfrig doctor" in known_error("UnknownError", message, config_of()).remedy


def test_a_full_card_names_the_batch_and_the_cap():
    config = config_of("session=fraction", "train.batch_size=48")
    error = known_error("InternalError", "CUDA_ERROR_OUT_OF_MEMORY: out of memory", config)
    assert "train.batch_size=48 and a cap of 50%" in error.cause


def test_an_unknown_error_is_not_guessed_at():
    assert known_error("InvalidArgumentError", "Incompatible shapes", config_of()) is None
