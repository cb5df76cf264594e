import pytest

from monitor.config.settings import load_settings
from monitor.errors import InputError

MODELS = 'models = [{inputs = [], outputs = ["a"]}]\n'


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ('http.listen = "9464"', "http.listen"),
        ('http.listen = ":9464"', "http.listen"),
        ('http.listen = "localhost:70000"', "http.listen"),
        ('http.token = " "', "http.token"),
        ('routes = [{kind = "webhook", urls = ["host/s3cret"]}]', "routes[0].urls[0]"),
        ('routes = [{kind = "webhook", urls = ["http://host:s3cret"]}]', "routes[0].urls[0]"),
        ('routes = [{kind = "webhook", urls = []}]', "routes[0].urls"),
        ('routes = [{kind = "webhook", url = "http://host/s3cret"}]', "did you mean 'urls'"),
        ('routes = [{kind = "webhook", urls = ["http://h"], kinds = ["proces"]}]', "routes[0].kinds[0]"),
        ('routes = [{kind = "webhook", urls = ["http://h"], headers = {A = "s3cret\\nB"}}]', "headers.A"),
        (
            'routes = [{kind = "webhook", urls = ["http://u:s3cret@h"], headers = {authorization = "x"}}]',
            "not both",
        ),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not(tmp_path, written, key):
    (tmp_path / "monitor.toml").write_text(MODELS + written)
    with pytest.raises(InputError) as refused:
        load_settings(tmp_path / "monitor.toml")
    assert key in str(refused.value)
    assert "s3cret" not in str(refused.value)


def test_secrets_can_come_from_the_environment(tmp_path, monkeypatch):
    (tmp_path / "monitor.toml").write_text(MODELS + 'routes = [{kind = "webhook"}]')
    monkeypatch.setenv("MONITOR_HTTP__TOKEN", "12345")
    monkeypatch.setenv("MONITOR_ROUTES__0__URLS__0", "https://host/key")
    monkeypatch.setenv("MONITOR_ROUTES__0__HEADERS__AUTHORIZATION", "Bearer abc")
    settings = load_settings(tmp_path / "monitor.toml")
    assert settings.http.token.get_secret_value() == "12345"
    assert [url.get_secret_value() for url in settings.routes[0].urls] == ["https://host/key"]
    assert settings.routes[0].headers["authorization"].get_secret_value() == "Bearer abc"
