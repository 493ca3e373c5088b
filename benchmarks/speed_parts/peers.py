"""sentence-transformers' ONNX and OpenVINO back ends, in a process of their own.

They need transformers 4, so this file runs in another environment, and imports nothing of ours:

    python -m venv peers
    peers/bin/pip install "sentence-transformers[onnx,openvino]" "datasets>=4"

It quantises MODEL into FOLDER as their manual does, unless an earlier run has. Then each line of
stdin is a JSON object with a back end, texts and a batch size, and is answered when done.
"""

import json
import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

# No reports of use. OpenVINO sends none from what it takes for CI.
os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

FILES = {
    "ONNX, int8": ("onnx", "onnx/model_qint8.onnx"),
    "OpenVINO, int8": ("openvino", "openvino/openvino_model_qint8_quantized.xml"),
}


def processor() -> str:
    """The name of their quantisation settings for this processor."""
    import torch

    found = torch.cpu.get_capabilities()
    if found["architecture"] != "x86_64":
        return "arm64"
    return "avx512_vnni" if found["avx512_vnni"] else "avx512" if found["avx512_f"] else "avx2"


def quantize(name: str, folder: Path, sst2: Path) -> None:
    import sentence_transformers as st

    if not (folder / FILES["ONNX, int8"][1]).exists():
        model = st.SentenceTransformer(name, backend="onnx")
        model.save_pretrained(str(folder))
        st.export_dynamic_quantized_onnx_model(model, processor(), str(folder), file_suffix="qint8")
    if not (folder / FILES["OpenVINO, int8"][1]).exists():
        model = st.SentenceTransformer(name, backend="openvino")
        model.save_pretrained(str(folder))
        with tempfile.TemporaryDirectory() as rows:  # their default calibration set
            shutil.copy(sst2, rows)
            st.export_static_quantized_openvino_model(
                model, None, str(folder), rows, "default", "train", "sentence"
            )


def load(folder: Path, backend: str, file: str, threads: int):
    import onnxruntime
    from sentence_transformers import SentenceTransformer

    session = onnxruntime.SessionOptions()
    session.intra_op_num_threads = threads
    options = {
        "onnx": {"session_options": session, "provider": "CPUExecutionProvider"},
        "openvino": {"ov_config": {"INFERENCE_NUM_THREADS": threads}},
    }[backend]
    options["file_name"] = file
    return SentenceTransformer(str(folder), backend=backend, model_kwargs=options)


def main(name: str, folder: str, sst2: str, threads: str) -> None:
    # The libraries print to stdout, which is kept for the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    import torch

    torch.set_num_threads(int(threads))
    quantize(name, Path(folder), Path(sst2))
    models = {way: load(Path(folder), *each, int(threads)) for way, each in FILES.items()}
    versions = [f"{x} {version(x)}" for x in ("sentence-transformers", "openvino", "onnxruntime")]
    print(", ".join(versions), file=answers)
    for request in map(json.loads, sys.stdin):
        models[request["way"]].encode(request["texts"], batch_size=request["batch_size"])
        print("done", file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
