"""An HTTP server for one model. It imports no torch, so an ONNX export is served without it.

A request, in a form from `messages`, comes to `api`, and waits in `batching` for the model.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The most bytes and texts in a request, and the most open requests. They bound the memory."""

    max_bytes: int = 2_000_000
    max_texts: int = 1000
    max_requests: int = 256
    # How long a client may take to send its request's body.
    upload_seconds: float = 30

    @property
    def max_waiting_texts(self) -> int:
        """The most texts that may be queued. A longer queue would only add latency."""
        return max(4 * self.max_texts, self.max_requests)
