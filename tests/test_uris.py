import pytest

from tfrig.errors import RequestError
from tfrig.uris import choose_store, redact, with_credentials

ODBC = "mssql+pyodbc:///?odbc_connect="


@pytest.mark.parametrize(
    ("uri", "saved"),
    [
        ("https://ann:s3cret@host:5000/x", "https://***@host:5000/x"),
        ("https://s3cret@host", "https://***@host"),
        ("postgresql://ann:s3/c@ret@db/runs", "postgresql://***@db/runs"),
        ("mysql://db/runs?user=ann&password=s3cret", "mysql://db/runs?user=ann&password=***"),
        ("mysql://db/runs?passwd=s3 cret&user=ann", "mysql://db/runs?passwd=***&user=ann"),
        ("mysql://db/runs?passwd=a@b", "mysql://db/runs?passwd=***"),
        ("postgresql://ann:123/abc@db/runs", "postgresql://***@db/runs"),
        ("https://ann:my s3cret/ word@host", "https://***@host"),
        ("mssql+pyodbc:///?odbc_connect=UID=a;PWD={s;3 c};APP=x", f"{ODBC}UID=a;PWD=***;APP=x"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Da%3BPWD%3Ds3%3BX%3D1", f"{ODBC}UID%3Da%3BPWD%3D***"),
        ("mssql+pyodbc:///?odbc_connect=PWD=s3cret;UID=a", f"{ODBC}PWD=***;UID=a"),
    ],
)
def test_credentials_are_hidden_and_found_again(uri, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    assert choose_store(uri, tmp_path) == saved
    assert with_credentials(saved) == uri
    assert redact(saved) == saved
    assert redact(f"tracking.uri='{uri}'") == f"tracking.uri='{saved}'"
    assert redact(f"{saved} does not answer.") == f"{saved} does not answer."


@pytest.mark.parametrize("uri", ["sqlite:////home/a@b/runs.db", "http://host:5000/a@b"])
def test_an_at_sign_in_a_path_is_no_credential(uri):
    assert redact(uri) == uri


def test_the_store_is_the_configured_one_then_the_environments_then_embedded(tmp_path, monkeypatch):
    assert choose_store(None, tmp_path) == f"sqlite:///{tmp_path}/outputs/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://localhost:1")
    assert choose_store(None, tmp_path) == "http://localhost:1"
    assert choose_store("sqlite:///a.db", tmp_path) == f"sqlite:///{tmp_path}/a.db"


def test_whatever_mlflow_or_a_plugin_takes_is_passed_on(tmp_path, monkeypatch):
    assert choose_store("databricks-uc", tmp_path) == "databricks-uc"
    with_options = choose_store("sqlite:///a.db?timeout=60", tmp_path)
    assert with_options == f"sqlite+pysqlite:///{tmp_path}/a.db?timeout=60"
    for uri in ("runs", "arn:aws:tracking"):
        with pytest.raises(RequestError, match="neither a database nor a server"):
            choose_store(uri, tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert choose_store("runs", tmp_path) == (tmp_path / "runs").as_uri()
    (plugin := tmp_path / "plugin-1.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[mlflow.tracking_store]\narn = plugin:Store\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert choose_store("arn:aws:tracking", tmp_path) == "arn:aws:tracking"
