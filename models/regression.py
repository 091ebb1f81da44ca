"""Polynomial regression of any degree, in any number of features.

Raw powers of a column differ by orders of magnitude and are strongly correlated, so no learning
rate suits them all. The network trains on whitened terms instead, and the coefficients are
converted back to the data's units. It computes in float64: timestamps and the like need it.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrig.contract import Array, Data, DataSpec, Model, Network, Split, Tensor
from tfrig.errors import RequestError

from .columns import ColumnEncoder, Output, encoder_moments

MAX_TERMS = 2000
_ROWS_AT_ONCE = 8192
# A direction with less than this share of the largest variance is a column repeated, not signal.
_NEGLIGIBLE_VARIANCE = 1e-13

Term = tuple[int, ...]  # the features that are multiplied: (0, 0, 1) is a²·b


class Regression(Model):
    compiles_well = True
    head_scopes = ("Regression/linear",)

    def __init__(self, degree: int = 1) -> None:
        self.degree = degree

    def adapt_to(self, data: Data) -> Data:
        if not (data.spec.named_inputs and data.spec.columns):
            return data
        mean, _ = encoder_moments(data.spec.columns, data.train)
        return replace(data, spec=replace(data.spec, learnt={"mean": mean.tolist()}))

    def build(self, spec: DataSpec) -> Network:
        if (len(spec.input_shape) != 1 and not spec.columns) or spec.class_names:
            raise RequestError(
                "model=regression fits numbers in a table, and this data is not that.",
                "For classes in a table, use model=mlp; for images, model=inception_v3.",
            )
        self.spec, encoder = spec, _encoder(spec)
        if encoder:
            self.features = encoder.outputs
        else:
            names = spec.feature_names or [f"x{index}" for index in range(spec.input_shape[0])]
            self.features = [Output(name) for name in names]
        self.terms = self._terms()
        self.network = _Network(self.terms, encoder)
        self.network.build((None, len(self.features)))
        return self.network

    def _terms(self) -> list[Term]:
        """Without reference levels, and without products within a category, which add nothing."""
        free = [index for index, each in enumerate(self.features) if not each.is_reference]
        if (count := math.comb(len(free) + self.degree, len(free)) - 1) > MAX_TERMS:
            raise RequestError(
                f"Degree {self.degree} in {len(free)} features makes {count:,} terms; "
                f"the limit is {MAX_TERMS:,}.",
                "Lower model.degree, or choose fewer columns with data.features=[a,b].",
            )
        return [
            term
            for degree in range(1, self.degree + 1)
            for term in itertools.combinations_with_replacement(free, degree)
            for groups in [list(filter(None, (self.features[index].group for index in term)))]
            if len(set(groups)) == len(groups)
        ]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The squared error in the data's units, with the gradient of a standardised target's."""
        squared_error = tf.square(outputs - tf.cast(targets, outputs.dtype))
        standardised = squared_error / tf.square(self.network.target_scale.value)
        return tf.stop_gradient(squared_error) + (standardised - tf.stop_gradient(standardised))

    def metrics(self, outputs: Tensor, targets: Tensor) -> Mapping[str, Tensor]:
        return {"mae": tf.abs(outputs - tf.cast(targets, outputs.dtype))}

    def predict(self, outputs: Tensor) -> Mapping[str, Tensor]:
        return {"value": outputs}

    def initial_weights(self, train: Split) -> Mapping[str, Array]:
        if encoder := _encoder(self.spec):
            train = Split(encoder.encode(train), train.targets)
        mean, scale = train.inputs.mean(axis=0), _spread(train.inputs)
        total, products = np.zeros(len(self.terms)), np.zeros((len(self.terms),) * 2)
        for start in range(0, len(train), _ROWS_AT_ONCE):
            rows = (train.inputs[start : start + _ROWS_AT_ONCE] - mean) / scale
            terms = np.stack([rows[:, list(term)].prod(axis=1) for term in self.terms], axis=1)
            total += terms.sum(axis=0)
            products += terms.T @ terms
        term_mean = total / len(train)
        network = self.network
        return {
            network.feature_mean.path: mean,
            network.feature_scale.path: scale,
            network.term_mean.path: term_mean,
            network.whitening.path: _whitening(
                products / len(train) - np.outer(term_mean, term_mean)
            ),
            network.target_mean.path: train.targets.mean(),
            network.target_scale.path: _spread(train.targets),
        }

    def summarize(self, weights: Mapping[str, Array]) -> Mapping[str, Any]:
        value = {variable.name: weights[variable.path] for variable in self.network.weights}
        slopes = value["target_scale"] * value["whitening"] @ value["kernel"][:, 0]
        mean, scale = value["feature_mean"], value["feature_scale"]
        coefficients: defaultdict[Term, float] = defaultdict(float)
        coefficients[()] = (
            value["target_mean"]
            + value["target_scale"] * value["bias"][0]
            - slopes @ value["term_mean"]
        )
        for term, slope in zip(self.terms, slopes, strict=True):
            for raw_term, factor in _expand(term, mean, scale).items():
                coefficients[raw_term] += slope * factor
        single = [(index,) for index in range(len(self.features))]  # a reference level has 0
        listed = [(), *single, *self.terms]
        return {"coefficients": {self._name(term): float(coefficients[term]) for term in listed}}

    def _name(self, term: Term) -> str:
        factors = [
            # A column that is called "1" must not pass for the intercept.
            (f"[{name}]" if (name := self.features[feature].name) == "1" else name)
            + (f"^{power}" if power > 1 else "")
            for feature, power in Counter(term).items()
        ]
        return "*".join(factors) or "1"


class _Network(keras.Model):
    def __init__(self, terms: list[Term], encoder: ColumnEncoder | None) -> None:
        super().__init__(name="Regression", dtype="float64")
        self.encoder = encoder
        self.term_count = len(terms)
        # Row k holds each term's k-th factor; -1 picks a column of ones where it has fewer.
        self.factors = np.array(list(itertools.zip_longest(*terms, fillvalue=-1)))
        self.linear = keras.layers.Dense(1, dtype="float64", name="linear")

    def build(self, input_shape: tuple[Any, int]) -> None:
        def statistic(name: str, initializer: str, *shape: int) -> Any:
            return self.add_weight(shape, initializer, trainable=False, name=name)

        features, terms = input_shape[1], self.term_count
        self.feature_mean = statistic("feature_mean", "zeros", features)
        self.feature_scale = statistic("feature_scale", "ones", features)
        self.term_mean = statistic("term_mean", "zeros", terms)
        self.whitening = statistic("whitening", "identity", terms, terms)
        self.target_mean = statistic("target_mean", "zeros")
        self.target_scale = statistic("target_scale", "ones")
        self.linear.build((None, terms))

    def call(self, inputs: Tensor) -> Tensor:
        if self.encoder:
            inputs = self.encoder(inputs)
        features = (inputs - self.feature_mean) / self.feature_scale
        padded = tf.pad(features, [[0, 0], [0, 1]], constant_values=1)
        factors = tf.gather(padded, self.factors % padded.shape[1], axis=1)
        terms = tf.reduce_prod(factors, axis=1) - self.term_mean
        outputs = self.linear(tf.matmul(terms, self.whitening.value))
        return tf.squeeze(outputs, axis=1) * self.target_scale + self.target_mean


def _encoder(spec: DataSpec) -> ColumnEncoder | None:
    return ColumnEncoder(spec.columns, spec.learnt["mean"]) if spec.named_inputs else None


def _spread(values: Array) -> Array:
    """The standard deviation along the rows, or 1 for a constant."""
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)


def _whitening(covariance: Array) -> Array:
    """The matrix that turns centred terms into uncorrelated ones of variance 1."""
    variances = np.diag(covariance)
    scale = np.sqrt(np.where(variances > _NEGLIGIBLE_VARIANCE, variances, np.inf))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    values = np.where(values > _NEGLIGIBLE_VARIANCE * values.max(), values, np.inf)
    return np.asarray(vectors / np.sqrt(values) / scale[:, None])


def _expand(term: Term, mean: Array, scale: Array) -> Mapping[Term, float]:
    """A product of standardised features, multiplied out into terms of the raw ones."""
    expanded: Mapping[Term, float] = {(): 1.0}
    for feature in term:
        longer: defaultdict[Term, float] = defaultdict(float)
        for raw_term, factor in expanded.items():
            longer[(*raw_term, feature)] += factor / scale[feature]
            longer[raw_term] -= factor * mean[feature] / scale[feature]
        expanded = longer
    return expanded
