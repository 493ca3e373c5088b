import json
import pickle

import pytest
import torch
from safetensors.torch import load_file

from simplextune import storage
from simplextune.errors import OutputError, SavedModelError

TENSORS = {"a": torch.arange(6.0).view(2, 3).T, "b": torch.ones(2, requires_grad=True)}


@pytest.fixture
def saved(tmp_path):
    storage.write(tmp_path / "model", {"labels": ["größe", 1]}, TENSORS)
    return tmp_path / "model"


def test_a_folder_is_plain_json_and_safetensors(saved):
    manifest, tensors = storage.read(saved)
    assert manifest == {"labels": ["größe", 1]}
    assert json.loads((saved / storage.MANIFEST).read_text())["format_version"] == 1
    for found in (tensors, load_file(saved / storage.WEIGHTS)):
        torch.testing.assert_close(found, TENSORS)


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"null", b"{}", b"\xff\xfe{", b'{"format_version": 1}', b"[" * 200_000],
    ids=lambda content: repr(content[:24]),
)
def test_an_unreadable_manifest_is_called_damaged(saved, content):
    (saved / storage.MANIFEST).write_bytes(content)
    with pytest.raises(SavedModelError, match="is damaged"):
        storage.read(saved)


def test_weights_that_were_changed_cut_swapped_or_lost_are_refused(saved):
    weights = (saved / storage.WEIGHTS).read_bytes()
    for content in (weights[:-1] + b"\x01", weights[:-4], pickle.dumps({})):
        (saved / storage.WEIGHTS).write_bytes(content)
        with pytest.raises(SavedModelError, match="not the file that was saved"):
            storage.read(saved)
    (saved / storage.WEIGHTS).unlink()
    with pytest.raises(SavedModelError, match="cannot be read"):
        storage.read(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    (saved / storage.MANIFEST).write_text('{"format_version": 2}')
    with pytest.raises(SavedModelError, match="Upgrade simplextune"):
        storage.read(saved)


def test_what_is_no_model_is_named_as_such(tmp_path):
    with pytest.raises(SavedModelError, match="There is no saved model"):
        storage.read(tmp_path / "absent")
    with pytest.raises(SavedModelError, match="is not a saved model"):
        storage.read(tmp_path)


def test_only_a_model_is_replaced(saved):
    storage.write(saved, {"second": True}, {})
    assert storage.read(saved) == ({"second": True}, {})
    (saved / "notes.txt").write_text("mine")
    for path in (saved, saved.parent, saved / "notes.txt"):
        with pytest.raises(OutputError, match="Choose another"):
            storage.write(path, {}, {})
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_transformers_checkpoint_is_not_taken_for_a_model(tmp_path):
    (tmp_path / storage.WEIGHTS).write_text("theirs")
    with pytest.raises(OutputError, match="not part of a saved model"):
        storage.write(tmp_path, {}, {})


def test_each_bad_tensor_is_named():
    expected = dict.fromkeys("abcd", torch.ones(2))
    found = {"b": torch.ones(3), "c": torch.ones(2) / 0, "d": torch.ones(2), "e": torch.ones(2)}
    message = r"a is missing; b is \(3,\), not \(2,\); c holds .* not finite; e is not expected\.$"
    with pytest.raises(SavedModelError, match=message):
        storage.check_tensors(expected, found)
