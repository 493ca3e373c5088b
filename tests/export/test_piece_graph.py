"""The graph's splitting and joining of pieces, against `tasks.pieces`."""

import numpy as np
import onnx
import onnxruntime
import pytest

from simplextune.export.piece_graph import read_in_pieces
from simplextune.tasks.pieces import mean_of_pieces, split_tokens

LIMIT = 9
# A model of pieces, whose outputs depend on each real token and on its position.
STAND_IN = """<ir_version: 10, opset_import: ["": 20]>
model (int64[piece_texts, piece_length] piece_input_ids,
       int64[piece_texts, piece_length] piece_attention_mask)
   => (float[piece_texts, 1] piece_values, float[piece_texts, 1, 1] piece_embeddings)
   <int64 axis = {1}, int64[1] axes = {1}> {
    real = Mul(piece_input_ids, piece_attention_mask)
    positions = CumSum(piece_attention_mask, axis)
    terms = Mul(real, positions)
    total = ReduceSum(terms, axes)
    piece_values = Cast<to = 1>(total)
    piece_embeddings = Unsqueeze(piece_values, axes)
}"""


@pytest.mark.parametrize(
    ("start", "frame", "end"),
    [([], [], []), ([1], [1, 2], [2]), ([1, 3, 4], [1, 3, 4, 5, 2], [2]), ([], [2], [2])],
)
def test_a_batch_of_any_lengths_is_read_as_the_model_reads_it(start, frame, end, tmp_path, capfd):
    onnx.save(onnx.parser.parse_model(STAND_IN), path := tmp_path / "model.onnx")
    read_in_pieces(path, frame, LIMIT, power=2)
    onnx.checker.check_model(path, full_check=True)
    session, random = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    # Few kinds of token, so that some texts begin or end as the frame goes on.
    texts = [start + random.integers(2, 7, size).tolist() + end for size in [*range(40)] * 2]
    for batch in (texts, texts[:1], texts[:3], texts[39:40]):
        lengths = np.array([[len(text)] for text in batch])
        mask = np.arange(max(lengths.max(), 1)) < lengths
        ids = np.full(mask.shape, 8)
        ids[mask] = np.concatenate(batch)
        found = session.run(None, {"input_ids": ids, "attention_mask": mask.astype(np.int64)})

        pieces = [split_tokens(text, frame, LIMIT) for text in batch]
        owners = np.arange(len(batch)).repeat(list(map(len, pieces)))
        values = np.array([np.arange(1.0, len(x) + 1) @ x for text in pieces for x in text])
        assert found[0][:, 0] == pytest.approx(
            mean_of_pieces(values, owners, values**2 + 1e-30), 1e-5
        )
        assert found[1][:, 0, 0] == pytest.approx(mean_of_pieces(values, owners), 1e-5)
    assert capfd.readouterr() == ("", "")
