"""Users' own tables and models, from the command line."""

import numpy as np
import pytest

from tests.harness import OWN

PONTIUS = {
    "1": 0.673565789473684e-3,
    "load": 0.732059160401003e-6,
    "load^2": -0.316081871345029e-14,
}


def test_awkward_columns_reach_the_least_squares_fit(tfrig):
    random = np.random.RandomState(0)
    stamp = 1.7e9 + random.uniform(0, 1e6, 500)
    columns = np.stack(
        [stamp, stamp / 60 + random.normal(0, 1, 500), random.normal(0, 1e-6, 500)], 1
    )
    revenue = (columns - columns.mean(0)) @ [-0.05, 3, 2e6] + 5e4 + random.normal(0, 1, 500)
    path = tfrig.folder / "销售 表.csv"
    table = np.column_stack([columns, revenue])
    np.savetxt(
        path, table, "%.17g", ",", header="时间,minute,tiny,收入", comments="", encoding="gbk"
    )
    run = tfrig.train(
        "data=csv", f"data.path={path}", "data.target=收入", "data.validation_fraction=0"
    )
    design = np.column_stack([np.ones(500), (columns - columns.mean(0)) / columns.std(0)])
    best = np.sqrt(np.linalg.lstsq(design, revenue)[1][0] / 500)
    assert run.result["metrics"]["eval/rmse"] == pytest.approx(best, rel=1e-4)
    assert list(run.result["summary"]["coefficients"]) == ["1", "时间", "minute", "tiny"]


def test_pontius_reaches_the_certified_coefficients(tfrig, shared_data):
    table = ("data=csv", f"data.path={shared_data / 'pontius.csv'}", "data.target=deflection")
    run = tfrig.train(*table, "model.degree=2", "data.validation_fraction=0")
    assert run.result["summary"]["coefficients"] == pytest.approx(PONTIUS, rel=1e-6, abs=0)


def test_too_many_terms_are_refused(tfrig):
    assert "the limit is 2,000" in tfrig("model.degree=5000", expect=2).stderr


def test_an_error_in_the_users_code_shows_their_traceback(tfrig):
    error = tfrig(OWN, "model=line", "model.fault=raise", expect=1).stderr
    assert 'own/models.py", line' in error
    assert "a slip in the user's code" in error
    assert "runner/" not in error


@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ("model.fault=no_network", "Line.build returned None"),
        ("+model.falt=none", "Did you mean fault?"),
        ("model._target_=tests.own.models.Lime", "tests.own.models has no Lime"),
    ],
)
def test_a_broken_contract_is_named(tfrig, setting, told):
    assert told in tfrig(OWN, "model=line", setting, expect=2).stderr


def test_a_file_that_a_built_in_option_shadows_is_reported(tfrig):
    (tfrig.folder / "conf/model").mkdir(parents=True)
    (tfrig.folder / "conf/model/regression.yaml").write_text("_target_: mine.Model\n")
    assert "my_regression.yaml" in tfrig("--config-dir=conf", expect=2).stderr
