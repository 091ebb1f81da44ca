"""A trained model as files that load without tfrig: a SavedModel, a frozen graph and more."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ...config.schema import Config
from ...contract import DataSpec, list_arrays
from ...errors import RequestError
from ...runs.checkpoints import Checkpoint
from ...runs.files import replacing, write_text
from ...runs.trained import takes_pictures
from ..model.eager import as_in_fit, without_cudnn
from ..model.load import build_network, create_model
from ..model.restore import load_weights
from .decode_image import decode, fit
from .mlflow_format import SAVED_MODEL, describe_for_mlflow
from .outputs import op_names, placeholders, serving_outputs

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Export:
    """The model in float32, in a Session of its own, with no device written into its graph."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        self._spec, self._step = checkpoint.spec, checkpoint.step
        # Keras numbers unnamed layers from a global counter, and the checkpoint's began at 0.
        keras.utils.clear_session(free_memory=False)
        keras.config.set_dtype_policy("float32")
        proto = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=proto)
        model = create_model(config)
        with self._session.graph.as_default() as graph, as_in_fit():
            # By signature. The last is the network's own.
            self.inputs = _inputs(self._spec)
            network = build_network(model, self._spec)
            without_cudnn(network)
            with tf.name_scope("network"):
                outputs = serving_outputs(model, network, self._spec, [*self.inputs.values()][-1])
            # A name that ends in a slash is taken as it is, even if a layer's scope has it too.
            names = op_names(outputs, "output")
            self.outputs = {
                name: tf.raw_ops.Identity(input=x, name=f"{names[name]}/")
                for name, x in outputs.items()
            }
            has_tables = graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
            self._fill_tables = tf.compat.v1.tables_initializer() if has_tables else None
        if any(op.type in _PYTHON_OPS for op in graph.get_operations()):
            raise RequestError(
                f"{type(model).__name__} calls Python from its graph, which no export can hold.",
                "Replace tf.py_function and tf.numpy_function with TensorFlow's own ops.",
            )
        load_weights(self._session, network, checkpoint.weights, self.outputs.values())

    def __enter__(self) -> "Export":
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def write_saved_model(self, folder: Path) -> None:
        saved_model = tf.compat.v1.saved_model
        with self._session.graph.as_default():
            builder = saved_model.Builder(str(folder))
            signatures = {
                name: saved_model.predict_signature_def(
                    {x.op.name: x for x in list_arrays(inputs)}, self.outputs
                )
                for name, inputs in self.inputs.items()
            }
            builder.add_meta_graph_and_variables(
                self._session,
                [tf.saved_model.SERVING],
                signatures,
                clear_devices=True,
                main_op=self._fill_tables,
            )
            builder.save()
        write_names(folder, self._spec)

    def write_frozen_graph(self, folder: Path) -> None:
        ends = [x.op.name for x in self.outputs.values()]
        ends += [self._fill_tables.name] if self._fill_tables else []
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            self._session, self._session.graph.as_graph_def(), ends
        )
        for node in frozen.node:
            node.ClearField("device")
        with replacing(folder / "frozen_graph.pb") as file:
            file.write(frozen.SerializeToString())
        write_names(folder, self._spec)

    def write_mlflow_model(self, folder: Path) -> None:
        self.write_saved_model(folder / SAVED_MODEL)
        describe_for_mlflow(folder, self._spec, self.outputs, self._step)


def write_names(folder: Path, spec: DataSpec) -> None:
    """In the format of TF-Slim's labels.txt."""
    features = spec.feature_names or tuple(spec.named_inputs)
    for file, names in {"labels.txt": spec.class_names, "features.txt": features}.items():
        if names:
            write_text(folder / file, "".join(f"{n}:{x}\n" for n, x in enumerate(names)))


def _inputs(spec: DataSpec) -> dict[str, Any]:
    shape = (None, *spec.input_shape)
    if not takes_pictures(spec) or None in spec.input_shape:
        return {"serving_default": placeholders(spec)}
    images = tf.compat.v1.placeholder(tf.string, (None,), "images")
    with tf.name_scope("decoding"):
        decoded = tf.map_fn(
            lambda encoded: fit(decode(encoded), spec),
            images,
            fn_output_signature=tf.TensorSpec(spec.input_shape),
        )
    pixels = tf.compat.v1.placeholder_with_default(decoded, shape, "pixels")
    return {"serving_default": images, "pixels": pixels}
