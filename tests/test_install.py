"""tfrig as users install it, used from an empty folder. Its dependencies are this environment's."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.harness import ROOT

pytestmark = pytest.mark.slow

NOTEBOOK = """
import sys, tfrig
result = tfrig.train(
    "model=perceptron", "data=spirals", "optimizer=adam", "device=cpu1", config_dir="conf"
)
assert "tensorflow" not in sys.modules
print(result.model_dump_json())
try:
    tfrig.train("train.stpes=1")
except tfrig.RequestError as error:
    assert "train.steps" in str(error)
else:
    sys.exit("a wrong key was accepted")
"""


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, folder):
    """Returns the new environment's bin folder."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    uv = (sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-cache", "--no-deps")
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    # A path, unlike a site folder, does not bring the checkout's editable install with it.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    call(*uv, "--no-build-isolation", "--python", python, source, cwd=folder)
    assert (packages / "tfrig" / "conf" / "config.yaml").is_file()
    return python.parent


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("runner", "models", "conf"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    call(sys.executable, "-c", build, cwd=repository)
    (path,) = (repository / "dist").glob("*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("environment"))


def installed_files(programs):
    (package,) = programs.parent.glob("lib/*/site-packages/tfrig")
    files = (x for x in package.rglob("*") if x.is_file() and x.suffix != ".pyc")
    return {file.relative_to(package): file.read_bytes() for file in files}


def test_the_wheel_holds_every_file_under_one_name(wheel, repository):
    tracked = call("git", "ls-files", "runner", "models", "conf", cwd=repository).split()
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {f"tfrig/{name.removeprefix('runner/')}" for name in tracked}


def assert_runs_the_main_job(programs, folder):
    result = json.loads(call(programs / "tfrig", "--json", cwd=folder))
    wanted = pytest.approx({"1": 10, "x": 2, "x^2": 1}, abs=0.01)
    assert result["summary"]["coefficients"] == wanted
    assert result["run_id"]


def test_the_wheel_runs_the_main_job(from_wheel, tmp_path):
    assert_runs_the_main_job(from_wheel, tmp_path)


def test_an_install_from_git_is_the_same_program(repository, from_wheel, tmp_path, tfrig):
    programs = install(f"git+{repository.as_uri()}", tmp_path)
    assert installed_files(programs) == installed_files(from_wheel)
    assert "learning_rate" in call(programs / "tfrig", "--cfg", "job", cwd=tmp_path)
    assert_runs_the_main_job(programs, tfrig.folder)


def test_the_example_trains_from_python_even_in_a_package_called_models(
    from_wheel, tfrig, tmp_path
):
    project = shutil.copytree(ROOT / "examples" / "spirals", tfrig.folder, dirs_exist_ok=True)
    (project / "models").mkdir()
    (project / "models" / "__init__.py").touch()
    (project / "spirals.py").rename(project / "models" / "spirals.py")
    for file in project.glob("conf/*/*.yaml"):
        file.write_text(file.read_text().replace("_target_: ", "_target_: models."))
    result = json.loads(call(from_wheel / "python", "-c", NOTEBOOK, cwd=project))
    assert result["metrics"]["eval/accuracy"] > 0.9
    assert result["device"]["actual"] == ["cpu:1"]
    # From the checkout, which has a package called models of its own.
    tfrig("resume", result["folder"], "train.steps=1010")
    tfrig("export", result["folder"], "--to", tmp_path / "exported")
    assert (tmp_path / "exported" / "saved_model.pb").is_file()
