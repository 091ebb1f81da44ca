"""A trained model as files that load without tfrig: a SavedModel, a frozen graph, or MLflow's."""

from pathlib import Path

import keras
import tensorflow as tf

from ...config.schema import Config
from ...contract import DataSpec, Tensor
from ...errors import RequestError
from ...runs.checkpoints import Checkpoint
from ...runs.files import replacing, write_text
from ...runs.trained import takes_pictures
from ..model.load import build_network, create_model
from ..model.restore import load_weights
from .decode_image import decode, fit
from .mlflow_format import SAVED_MODEL, describe_for_mlflow
from .outputs import serving_outputs

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Export:
    """The model in float32, in a Session of its own, with no device written into its graph."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        self._spec, self._step = checkpoint.spec, checkpoint.step
        # Keras numbers unnamed layers from a global counter, and the checkpoint's began at 0.
        keras.utils.clear_session(free_memory=False)
        keras.config.set_dtype_policy("float32")
        model = create_model(config)
        proto = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=proto)
        with self._session.graph.as_default() as graph:
            # By signature. The last is the network's own.
            self.inputs = _inputs(self._spec)
            network = build_network(model, self._spec)
            with tf.name_scope("network"):
                outputs = serving_outputs(model, network, self._spec, [*self.inputs.values()][-1])
            # A name that ends in a slash is taken as it is, even if a layer's scope has it too.
            self.outputs = {
                name: tf.raw_ops.Identity(input=x, name=f"{name}/") for name, x in outputs.items()
            }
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
                name: saved_model.predict_signature_def({x.op.name: x}, self.outputs)
                for name, x in self.inputs.items()
            }
            builder.add_meta_graph_and_variables(
                self._session, [tf.saved_model.SERVING], signatures, clear_devices=True
            )
            builder.save()
        self._write_names(folder)

    def write_frozen_graph(self, folder: Path) -> None:
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            self._session, self._session.graph.as_graph_def(), list(self.outputs)
        )
        for node in frozen.node:
            node.ClearField("device")
        with replacing(folder / "frozen_graph.pb") as file:
            file.write(frozen.SerializeToString())
        self._write_names(folder)

    def write_mlflow_model(self, folder: Path) -> None:
        self.write_saved_model(folder / SAVED_MODEL)
        describe_for_mlflow(folder, self._spec, self.outputs, self._step)

    def _write_names(self, folder: Path) -> None:
        """In the format of TF-Slim's labels.txt."""
        lists = {"labels.txt": self._spec.class_names, "features.txt": self._spec.feature_names}
        for file, names in lists.items():
            if names:
                write_text(folder / file, "".join(f"{n}:{x}\n" for n, x in enumerate(names)))


def _inputs(spec: DataSpec) -> dict[str, Tensor]:
    shape = (None, *spec.input_shape)
    if not takes_pictures(spec):
        return {"serving_default": tf.compat.v1.placeholder(spec.input_dtype, shape, "features")}
    images = tf.compat.v1.placeholder(tf.string, (None,), "images")
    with tf.name_scope("decoding"):
        decoded = tf.map_fn(
            lambda encoded: fit(decode(encoded), spec),
            images,
            fn_output_signature=tf.TensorSpec(spec.input_shape),
        )
    pixels = tf.compat.v1.placeholder_with_default(decoded, shape, "pixels")
    return {"serving_default": images, "pixels": pixels}
