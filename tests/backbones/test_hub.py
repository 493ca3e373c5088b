import hashlib
import json
import shutil
import socket
import sys
from pathlib import Path

import pytest
import tiny
from backbones.folders import declare_pooling
from huggingface_hub import constants
from huggingface_hub.utils import _http
from numpy.testing import assert_array_equal

from simplextune import TextClassifier, load
from simplextune.app.cli import main
from simplextune.backbone_spec import Conventions
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import BackboneError, SimplextuneWarning

httpx = getattr(_http, "httpx2", None) or _http.httpx  # the one that this client version uses

X, Y = tiny.task(9)


class Hub:
    """Answers in the Hub's place, from folders. No request leaves the process."""

    def __init__(self, folder):
        self.commits, self.requests, self.online = {"1" * 40: Path(folder)}, 0, True
        self.unreachable, self.statuses, self.error = set(), {}, None

    def __call__(self, request):
        self.requests += 1
        repo, _, rest = request.url.path.lstrip("/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        if self.error:
            raise self.error
        if not self.online or name in self.unreachable:
            raise httpx.ConnectError("no network")
        if name in self.statuses:
            return httpx.Response(self.statuses[name])
        if repo.startswith("api/models/ours/tiny"):
            return httpx.Response(200, json=[] if "/tree/" in repo else {"id": "ours/tiny"})
        if repo != "ours/tiny":
            code = "GatedRepo" if repo == "ours/gated" else "RepoNotFound"
            return httpx.Response(401, headers={"X-Error-Code": code})
        commit = max(self.commits) if revision == "main" else revision
        if commit not in self.commits:
            return httpx.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        headers, path = {"X-Repo-Commit": commit}, self.commits[commit] / name
        if not path.is_file():
            return httpx.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = hashlib.sha256(path.read_bytes()).hexdigest()
        return httpx.Response(200, headers=headers, content=path.read_bytes())


@pytest.fixture
def hub(folder_of, tmp_path, monkeypatch):
    hub = Hub(folder_of("bert"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    _http.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(hub)))
    yield hub
    _http.set_client_factory(_http.default_client_factory)


def test_a_cached_backbone_fits_saves_and_loads_without_asking_the_hub(hub, tmp_path):
    expected = TextClassifier("ours/tiny", max_epochs=1).fit(X, Y).predict_proba(X)
    assert hub.requests
    hub.online, hub.requests = False, 0
    TextClassifier("ours/tiny", max_epochs=1).fit(X, Y).save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), expected)
    assert hub.requests == 0


@pytest.mark.parametrize("is_mirror", [False, True])
def test_with_the_backbone_cached_no_command_opens_a_connection(
    hub, folder, tmp_path, monkeypatch, is_mirror
):
    declare_pooling(folder)
    hub.commits["1" * 40] = folder
    if is_mirror:  # whose answer for an absent file does not name the commit
        hub.statuses = {"config_sentence_transformers.json": 404}
    load_backbone(locate("ours/tiny"))

    attempts = []

    def block(*arguments, **_):
        attempts.append(arguments)
        raise OSError("The test blocks the network.")

    for owner, name in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, block)
    _http.set_client_factory(_http.default_client_factory)
    # As on the next day, when the client would fetch a list for its telemetry again.
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(constants, "AGENT_HARNESSES_PATH", str(tmp_path / "none"), raising=False)
    if telemetry := sys.modules.get("huggingface_hub.utils._detect_agent"):
        monkeypatch.setattr(telemetry, "_registry", None, raising=False)

    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{text},{label}\n" for text, label in zip(X, Y, strict=True))
    Path("t.csv").write_text(f"text,label\n{rows}big owl,\nold saw,\n")
    for command in (
        "train t.csv --backbone ours/tiny -o model",
        "predict model t.csv",
        "evaluate model t.csv",
        "suggest model t.csv -o next.csv",
        "summarize model t.csv",
        "inspect model",
        "export model --to peft -o peft",
        "export model --to bundle -o bundle",
    ):
        assert (main(command.split()), attempts) == (0, []), command
    written = [path.read_bytes() for path in tmp_path.glob("peft/**/*.*")]
    written += [path.read_bytes() for path in tmp_path.glob("bundle/**/*.*")]
    assert written and not any(b"snapshots" in content for content in written)


def test_a_saved_model_fetches_the_revision_that_it_was_trained_on(hub, tmp_path):
    model = TextClassifier("ours/tiny", max_epochs=1).fit(X, Y)
    model.save(tmp_path / "model")
    hub.commits["2" * 40] = Path(tiny.save("bert", tmp_path / "newer", seed=1))
    shutil.rmtree(tmp_path / "cache")
    assert locate("ours/tiny").revision == "2" * 40
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    shutil.rmtree(tmp_path / "cache")
    del hub.commits["1" * 40]
    with pytest.raises(BackboneError, match="at revision 1111"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ours/absent", "There is no backbone .* Check its spelling.*private, run `hf auth login`"),
        ("not an id", "There is no backbone"),
        ("", "There is no backbone"),
        ("./absent", "no folder with a config.json"),
        ("ours/gated", "is gated"),
    ],
)
def test_a_backbone_that_is_not_available_says_why(hub, name, message):
    with pytest.raises(BackboneError, match=message):
        TextClassifier(name).fit(X, Y)


def test_no_network_is_not_taken_for_a_misspelling(hub):
    hub.online = False
    with pytest.raises(BackboneError, match="Hub cannot be reached"):
        locate("ours/tiny")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "1_Pooling/config.json"])
def test_an_interrupted_download_is_an_error_and_can_be_resumed(hub, folder, name):
    declare_pooling(folder)
    hub.commits["1" * 40], hub.unreachable = folder, {name}
    with pytest.raises(BackboneError):
        load_backbone(locate("ours/tiny"))
    hub.unreachable = set()
    assert load_backbone(locate("ours/tiny")).conventions.pooling == "max"


def test_a_backbone_that_only_transformers_has_cached_works_offline_with_a_notice(hub):
    hub.unreachable = {"modules.json"}
    with pytest.warns(SimplextuneWarning, match="pooling"):
        assert load_backbone(locate("ours/tiny")).conventions.pooling is None


@pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")
def test_a_mirrors_bare_404_means_no_such_file_and_a_server_error_does_not(hub, folder):
    declare_pooling(folder)
    hub.commits["1" * 40], hub.statuses = folder, {"sentence_bert_config.json": 500}
    with pytest.raises(BackboneError, match=r"sentence_bert_config\.json .* cannot be reached"):
        load_backbone(locate("ours/tiny"))
    hub.statuses = {"sentence_bert_config.json": 404}
    assert load_backbone(locate("ours/tiny")).conventions == Conventions("max")


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(
    "name",
    [
        "modules.json",
        "1_Pooling/config.json",
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "model.safetensors",
    ],
)
def test_a_denied_file_is_not_taken_for_a_missing_one(hub, folder, name, status):
    declare_pooling(folder)
    hub.commits["1" * 40], hub.statuses = folder, {name: status}
    for _ in range(2):  # what the first attempt has cached must not hide the error
        with pytest.raises(BackboneError, match=f"denies access .*HTTP {status}.*hf auth login"):
            load_backbone(locate("ours/tiny"))
    hub.statuses = {}
    assert load_backbone(locate("ours/tiny")).conventions == Conventions("max", 7)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (httpx.ProxyError("407 Proxy Authentication Required"), r"proxy \(407.*HTTPS_PROXY"),
        (ImportError("Using SOCKS proxy, but 'socksio' is not installed."), r"proxy \(Using SOCKS"),
        (httpx.UnsupportedProtocol("no such protocol"), r"downloaded \(no such protocol"),
    ],
)
def test_a_proxy_or_client_error_is_one_message(hub, error, message):
    hub.error = error
    with pytest.raises(BackboneError, match=message):
        locate("ours/tiny")


@pytest.mark.filterwarnings("ignore:The Hub cannot be reached")
def test_a_proxy_error_in_the_middle_of_a_download_is_one_message(hub):
    checkpoint, hub.error = locate("ours/tiny"), httpx.ProxyError("502 Bad Gateway")
    with pytest.raises(BackboneError, match=r"proxy \(502"):
        load_backbone(checkpoint)


def test_a_static_embedding_model_on_the_hub_is_refused_by_name(hub, tmp_path):
    (static := tmp_path / "static").mkdir()
    modules = [{"path": "0", "type": "sentence_transformers.models.StaticEmbedding"}]
    (static / "modules.json").write_text(json.dumps(modules))
    hub.commits["1" * 40] = static
    with pytest.raises(BackboneError, match="static-embedding model"):
        load_backbone(locate("ours/tiny"))
