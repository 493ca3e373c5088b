"""An HTTP server for one model. It imports no torch, so an ONNX export is served without it.

A request passes through `guard`, then `api`, and waits in `batching` for its turn at `answers`.
"""
