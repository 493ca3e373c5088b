"""Edits to a checkpoint's files."""

import json


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def declare_pooling(folder):
    (folder / "1_Pooling").mkdir()
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    pooling = {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 7}')
