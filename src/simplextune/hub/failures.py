"""The HTTP status and a one-line reason, from a huggingface_hub error."""


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of the response that caused this error, or None if there was none."""
    while error is not None:
        if (status := getattr(getattr(error, "response", None), "status_code", None)) is not None:
            return status
        error = error.__cause__
    return None


def reason_of(error: BaseException) -> str:
    """The Hub's own words if it sent any, and else the first line of the error."""
    text = getattr(error, "server_message", None) or str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__
