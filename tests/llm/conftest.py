import pytest


@pytest.fixture(autouse=True)
def _away_from_openai(monkeypatch, tmp_path):
    """With no key and no base URL, a test that forgets its scripted server stops before it connects."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "POLICYQL_MODEL", "POLICYQL_PROTOCOL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache-home"))
    monkeypatch.chdir(tmp_path)
