import hashlib
import json
import shutil
from pathlib import Path

import httpx2
import pytest
import tiny
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http
from numpy.testing import assert_allclose, assert_array_equal

from simplextune import TextClassifier, load
from simplextune.backbone_spec import Conventions
from simplextune.backbones import families
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import BackboneError, InputError, SimplextuneWarning

X, Y = tiny.task(9)


class Hub:
    """Answers in the Hub's place, from folders. No request leaves the process."""

    def __init__(self, folder):
        self.commits, self.requests, self.online = {"1" * 40: Path(folder)}, 0, True
        self.unreachable, self.statuses = set(), {}

    def __call__(self, request):
        self.requests += 1
        repo, _, rest = request.url.path.lstrip("/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        if not self.online or name in self.unreachable:
            raise httpx2.ConnectError("no network")
        if name in self.statuses:
            return httpx2.Response(self.statuses[name])
        if repo.startswith("api/models/ours/tiny"):
            return httpx2.Response(200, json=[] if "/tree/" in repo else {"id": "ours/tiny"})
        if repo != "ours/tiny":
            code = "GatedRepo" if repo == "ours/gated" else "RepoNotFound"
            return httpx2.Response(401, headers={"X-Error-Code": code})
        commit = max(self.commits) if revision == "main" else revision
        if commit not in self.commits:
            return httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        headers, path = {"X-Repo-Commit": commit}, self.commits[commit] / name
        if not path.is_file():
            return httpx2.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = hashlib.sha256(path.read_bytes()).hexdigest()
        return httpx2.Response(200, headers=headers, content=path.read_bytes())


@pytest.fixture
def hub(folder_of, tmp_path, monkeypatch):
    hub = Hub(folder_of("bert"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    _http.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(hub)))
    yield hub
    _http.set_client_factory(_http.default_client_factory)


@pytest.fixture
def folder(folder_of, tmp_path):
    return Path(shutil.copytree(folder_of("bert"), tmp_path / "backbone"))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def declare_pooling(folder):
    (folder / "1_Pooling").mkdir()
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    pooling = {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 7}')


def test_a_cached_backbone_fits_saves_and_loads_without_asking_the_hub(hub, tmp_path):
    expected = TextClassifier("ours/tiny", max_epochs=1).fit(X, Y).predict_proba(X)
    assert hub.requests
    hub.online, hub.requests = False, 0
    TextClassifier("ours/tiny", max_epochs=1).fit(X, Y).save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), expected)
    assert hub.requests == 0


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
        ("ours/absent", "There is no backbone .* Check its spelling"),
        ("not an id", "There is no backbone"),
        ("", "There is no backbone"),
        ("./absent", "no folder with a config.json"),
        ("ours/gated", "is gated"),
    ],
)
def test_a_backbone_that_cannot_be_had_says_why(hub, name, message):
    with pytest.raises(BackboneError, match=message):
        TextClassifier(name).fit(X, Y)


def test_no_network_is_not_taken_for_a_misspelling(hub):
    hub.online = False
    with pytest.raises(BackboneError, match="Hub cannot be reached"):
        locate("ours/tiny")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "1_Pooling/config.json"])
def test_a_download_that_breaks_off_is_an_error_and_can_be_resumed(hub, folder, name):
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


def test_a_pooling_that_we_lack_gets_a_notice(folder):
    declare_pooling(folder)
    edit(folder / "1_Pooling/config.json", pooling_mode="weightedmean")
    with pytest.warns(SimplextuneWarning, match='weightedmean.* uses "mean"'):
        assert load_backbone(locate(str(folder))).conventions.pooling == "mean"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors", None),
        ("model.safetensors", "cut"),
        ("tokenizer*", None),
        ("tokenizer.json", "{}"),
        ("tokenizer.json", '{"added_tokens": [], "model": 1}'),
        ("config.json", "{"),
        ("config.json", '{"model_type": "bert", "num_attention_heads": 0}'),
        ("config.json", "[]"),
        ("config.json", '{"model_type": "abacus"}'),
        ("config.json", '{"model_type": "vit"}'),
        ("config.json", '{"model_type": "bert", "hidden_size": "wide"}'),
        ("modules.json", "[1]"),
        ("sentence_bert_config.json", '{"max_seq_length": "long"}'),
    ],
)
def test_a_broken_checkpoint_is_one_message(folder, name, content):
    declare_pooling(folder)
    for path in folder.glob(name):
        path.unlink() if content is None else path.write_text(content)
    with pytest.raises(BackboneError, match=r"cannot be loaded: [^\n]+$"):
        load_backbone(locate(str(folder)))


@pytest.mark.parametrize("change", [{"num_hidden_layers": 3}, {"intermediate_size": 50}])
def test_weights_that_a_checkpoint_lacks_are_never_made_up(folder, change):
    edit(folder / "config.json", **change)
    with pytest.raises(BackboneError):
        load_backbone(locate(str(folder)))


def test_a_checkpoints_own_code_is_not_run(folder):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(BackboneError, match="custom code"):
        load_backbone(locate(str(folder)))
    assert not (folder / "ran").exists()


def test_a_bfloat16_checkpoint_with_no_pooler_loads_in_float32_and_gets_none(folder, capfd):
    stock = tiny.model("bert").bfloat16()
    stock.pooler = None
    stock.save_pretrained(folder)
    capfd.readouterr()
    backbone = load_backbone(locate(str(folder)))
    assert (backbone.model.dtype, backbone.resolve_pooling("pooler")) == (torch.float32, "first")
    assert capfd.readouterr() == ("", "")


def test_a_family_that_packs_wrongly_is_padded_and_takes_no_prefix(folder_of, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "roberta", families.BERT)  # its positions start at two
    with pytest.warns(SimplextuneWarning, match="roberta model gives other outputs"):
        backbone = load_backbone(locate(folder_of("roberta")))
    model = TextClassifier(backbone, max_epochs=1).fit(X, Y)
    assert_allclose(model.predict_proba(X)[:1], model.predict_proba(X[:1]), atol=1e-5)
    with pytest.raises(InputError, match="roberta model takes no prefix"):
        model.set_params(adapter="prefix").fit(X, Y)


@pytest.mark.filterwarnings("ignore:.*were cut")
@pytest.mark.parametrize("mode", ["cls", "mean", "max", "lasttoken", "in the older files"])
def test_a_sentence_encoder_embeds_as_sentence_transformers_does(folder, tmp_path, mode):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    older = mode == "in the older files"
    modules = [Transformer(str(folder), max_seq_length=7), Pooling(32, "max" if older else mode)]
    prompt = {} if older else {"prompts": {"query": "the "}, "default_prompt_name": "query"}
    reference = SentenceTransformer(modules=modules, device="cpu", **prompt)
    if older:
        declare_pooling(folder)
    else:
        reference.save(str(folder := tmp_path / "encoder"), create_model_card=False)
    model = TextClassifier(folder, adapter="lora", learning_rate=1e-12, max_epochs=1).fit(X, Y)
    assert model.recipe_.max_length == 7
    assert_allclose(model.embed(X), reference.encode(X), atol=1e-5)


def test_e5_gets_the_prompt_that_its_model_card_asks_for(folder):
    declare_pooling(folder)
    renamed = folder.rename(folder.with_name("e5-small-v2"))
    assert load_backbone(locate(str(renamed))).conventions.prompt == "query: "
