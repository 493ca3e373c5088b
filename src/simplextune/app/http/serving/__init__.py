"""An HTTP server for one model. It imports no torch, so an ONNX export is served without it.

A request, in a form from `messages`, comes to `api`, and waits in `batching` for the model.
"""
