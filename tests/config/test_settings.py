import re
import tomllib
from datetime import timedelta
from itertools import pairwise

import pytest
from pydantic import BaseModel

from monitor.config.settings import Settings, load_settings
from monitor.errors import InputError
from monitor.plant import MODEL
from tests.support.needs import ROOT

LEAST = '[[models]]\ninputs = ["feed"]\noutputs = ["purity"]\n'


def load(tmp_path, text):
    (path := tmp_path / "monitor.toml").write_text(text)
    return load_settings(path)


def test_the_example_fits_the_simulated_plant():
    settings = load_settings(ROOT / "config.example.toml")
    assert settings.models[settings.model_for("column-1")].tags == (*MODEL["inputs"], *MODEL["outputs"])
    assert settings.model_for("boiler") is None


def test_the_environment_overrides_single_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("MONITOR_KAFKA__BOOTSTRAP_SERVERS", "broker:9092")
    monkeypatch.setenv("MONITOR_MODELS__0__HALF_LIFE", "7d")
    monkeypatch.setenv("MONITOR_MODELS__0__SETPOINTS", '["feed"]')
    monkeypatch.setenv("MONITOR_SERVICE_HOST", "set by Kubernetes")
    settings = load(tmp_path, '[kafka]\ntopics = ["plant"]\n' + LEAST)
    assert (settings.kafka.bootstrap_servers, settings.kafka.topics) == ("broker:9092", ("plant",))
    assert (settings.models[0].half_life, settings.models[0].setpoints) == (timedelta(days=7), ("feed",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "halflife = 9", r"models\[0\]: unknown key 'halflife'; did you mean 'half_life'"),
        (LEAST + "[kafak]", "did you mean 'kafka'"),
        (LEAST + 'half_life = "soon"', r"models\[0\].half_life: 'soon' is not a duration"),
        (LEAST + "half_life = nan", "half_life"),
        (LEAST + "false_alarm_rate = 5", "false_alarm_rate"),
        (LEAST + "warmup = 20\norder = { ar = 20 }", "'warmup' must be at least 80"),
        (LEAST + 'setpoints = ["fed"]', "did you mean 'feed'"),
        (LEAST + 'kind = "linear"\norder = { ar = 1 }', "'order' needs"),
        (LEAST.replace("purity", "feed"), "'feed' stands more than once"),
        (LEAST.replace('["purity"]', '"purity"'), "outputs: Input should be an array"),
        (LEAST.replace('["purity"]', str([f"t{i}" for i in range(1000)])), "the limit is 1000"),
        ("", "models: Field required"),
        ("models = [", "not valid TOML"),
    ],
)
def test_a_bad_config_names_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(tmp_path):
    assert load(tmp_path, "\ufeff" + LEAST.replace("\n", "\r\n")) == load(tmp_path, LEAST)


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in getattr(annotation, "__args__", ()):
        yield from keys_of(argument)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_manual_names_every_key():
    words = set(
        re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", "".join(page.read_text() for page in PAGES))))
    )
    assert set(keys_of(Settings)) <= words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_configs_load_and_its_links_lead_somewhere(page):
    text = page.read_text()
    blocks = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    for before, block in pairwise(["", *blocks]):
        written = tomllib.loads(before + block if block.startswith("[models.") else block)
        written.setdefault("models", tomllib.loads(LEAST)["models"])
        if "kafka" in written:
            written["kafka"] = {"bootstrap_servers": "broker:9092", "topics": ["plant"]} | written["kafka"]
            if "sasl_username" in written["kafka"]:
                written["kafka"]["sasl_password"] = "from the environment"
        assert Settings.model_validate(written).models
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
