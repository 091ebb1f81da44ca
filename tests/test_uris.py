import pytest

from tfrig.uris import choose_store, redact, with_credentials


@pytest.mark.parametrize(
    ("uri", "saved"),
    [
        ("https://ann:s3cret@host:5000/x", "https://***@host:5000/x"),
        ("https://s3cret@host", "https://***@host"),
        ("postgresql://ann:s3/c@ret@db/runs", "postgresql://***@db/runs"),
        ("mysql://db/runs?user=ann&password=s3cret", "mysql://db/runs?user=ann&password=***"),
    ],
)
def test_credentials_are_hidden_and_found_again(uri, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    assert choose_store(uri, tmp_path) == saved
    assert with_credentials(saved) == uri
    assert redact(saved) == saved


@pytest.mark.parametrize("uri", ["sqlite:////home/a@b/runs.db", "http://host:5000/a@b"])
def test_an_at_sign_in_a_path_is_no_credential(uri):
    assert redact(uri) == uri


def test_the_store_is_the_configured_one_then_the_environments_then_embedded(tmp_path, monkeypatch):
    assert choose_store(None, tmp_path) == f"sqlite:///{tmp_path}/outputs/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://localhost:1")
    assert choose_store(None, tmp_path) == "http://localhost:1"
    assert choose_store("sqlite:///a.db", tmp_path) == f"sqlite:///{tmp_path}/a.db"
