"""What is restored, what is reset, and what is refused."""

import numpy as np
import pytest

from tfrig.contract import DataSpec
from tfrig.engine.training.warm_start import choose_weights
from tfrig.engine.training.weight_sources import Source
from tfrig.errors import RequestError

PETS = DataSpec((8, 8, 3), class_names=("cat", "dog"))
BODY = {"Net/conv/weights": (3, 4), "Net/conv/beta": (4,)}
HEADS = ("Net/Logits", "Net/Aux")


def network(classes):
    last_layers = {f"{head}/last/weights": (4, classes) for head in HEADS}
    return {**BODY, "Net/Aux/conv/weights": (4, 4), **last_layers}


def choose(saved, *, spec=PETS, heads=HEADS, excluded=(), **about):
    source = Source("the source", {path: np.ones(shape) for path, shape in saved.items()}, **about)
    notices = []
    chosen = choose_weights(source, network(2), spec, heads, excluded, notices.append)
    return chosen.keys(), " ".join(notice.text for notice in notices)


def test_the_same_classes_keep_their_heads():
    assert choose(network(2), trained_on=PETS) == (network(2).keys(), "")


def test_unnamed_classes_keep_their_heads_with_a_notice():
    chosen, notice = choose(network(2))
    assert chosen == network(2).keys()
    assert "does not name them" in notice


def test_another_class_count_resets_the_heads():
    assert choose(network(1001)) == (
        BODY.keys(),
        "Reset Net/Logits and Net/Aux: the source has 1,001 classes, and the data has 2.",
    )


@pytest.mark.parametrize("names", [("cat", "fox"), ("dog", "cat")])
def test_other_class_names_reset_the_heads(names):
    other = DataSpec((8, 8, 3), class_names=names)
    chosen, notice = choose(network(2), trained_on=other)
    assert chosen == BODY.keys()
    assert "where the data has" in notice
    with pytest.raises(RequestError, match="no scope called head"):
        choose(network(2), trained_on=other, heads=["head"])


def test_only_published_weights_may_lack_a_head():
    assert choose(BODY, is_published=True)[0] == BODY.keys()
    with pytest.raises(RequestError, match=r"afresh: \[Net/Aux,Net/Logits\]"):
        choose(BODY)
    assert choose(BODY, excluded=HEADS) == (BODY.keys(), "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Net/conv/weights": (3, 5)}, r"Net/conv/weights is \[3, 5\] there and \[3, 4\] here"),
        ({"Net/Logits/last/weights": (5, 2)}, r"is \[5, 2\] there and \[4, 2\] here"),
        ({"Net/conv/gamma": (4,)}, "Not in the model: Net/conv/gamma"),
        ({"Net/conv/beta": None}, "Not in the source: Net/conv/beta"),
        ({"Net/conv/beta": None, "Net/conv/betas": (4,)}, r"\(is it Net/conv/betas\?\)"),
    ],
)
def test_any_other_mismatch_is_an_error(change, message):
    saved = {path: shape for path, shape in (network(2) | change).items() if shape}
    with pytest.raises(RequestError, match=message) as refusal:
        choose(saved)
    advised = refusal.value.remedy.split("[")[1].strip("]").split(",")
    assert "Net/Aux/conv/weights" in choose(saved, excluded=advised)[0]


def test_weights_of_another_model_are_called_that():
    with pytest.raises(RequestError, match="under vgg_16, and this model's are under Net"):
        choose({"vgg_16/conv1/weights": (3, 4)})


def test_excluding_everything_is_an_error():
    with pytest.raises(RequestError, match="Nothing is left"):
        choose(network(2), excluded=["Net"])


def test_other_columns_are_an_error():
    ours, theirs = (DataSpec((2,), feature_names=tuple(names)) for names in ("ab", "ba"))
    with pytest.raises(RequestError, match=r"data.features=\[b,a\]"):
        choose(network(2), spec=ours, trained_on=theirs)
