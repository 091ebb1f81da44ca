"""A trained model as files that load without tfrig: a SavedModel, a frozen graph, or MLflow's."""

import shutil
import traceback
from pathlib import Path

import keras
import tensorflow as tf

from ...config.schema import Config
from ...contract import DataSpec, Tensor
from ...errors import RequestError
from ...invocation import command_line
from ...jobs.messages import Activity, JobRequest, Notice, Outcome, Send
from ...runs.checkpoints import Checkpoint, read_checkpoint
from ...runs.files import PARTIAL, replacing, write_text
from ...runs.trained import takes_pictures
from ..failures import explain, reporting_failure
from ..job_context import create_model
from ..model.load import build_network
from ..model.restore import load_weights
from ..serving.decode_image import decode, fit
from ..serving.mlflow_format import SAVED_MODEL, describe_for_mlflow
from ..serving.outputs import serving_outputs

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


@reporting_failure
def export(request: JobRequest, send: Send) -> Outcome:
    """Fills the empty folder `to`. Its summary names the tensors that go in and come out."""
    arguments = request.arguments
    with Export(request.config, read_checkpoint(arguments["checkpoint"])) as model:
        writers = {
            "saved_model": model.write_saved_model,
            "frozen": model.write_frozen_graph,
            "mlflow": model.write_mlflow_model,
        }
        writers[arguments["format"]](arguments["to"])
    ends = {"inputs": {x.op.name: x for x in model.inputs.values()}, "outputs": model.outputs}
    summary = {
        end: {name: {"dtype": x.dtype.name, "shape": list(x.shape)} for name, x in tensors.items()}
        for end, tensors in ends.items()
    }
    return Outcome("finished", summary=summary)


def save_for_mlflow(request: JobRequest, checkpoint_path: Path, send: Send) -> None:
    """Leaves `model/` in the run's folder. The training is done, so a failure is only a warning."""
    send(Activity("exporting the model"))
    final, draft = request.folder / "model", request.folder / f".model{PARTIAL}"
    try:
        for outdated in (final, draft):
            shutil.rmtree(outdated, ignore_errors=True)
        draft.mkdir()
        with Export(request.config, read_checkpoint(checkpoint_path)) as model:
            model.write_mlflow_model(draft)
        draft.rename(final)
    except Exception as error:
        shutil.rmtree(draft, ignore_errors=True)
        traceback.print_exc()
        again = command_line("export", request.folder, "--format=mlflow", "--to=model")
        cause = explain(error, request)
        send(Notice(f"The model was not logged. {cause}\nTo try again: {again}", is_warning=True))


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
