"""What a failure of huggingface_hub means, for a message of one line."""


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of the answer that caused this error. None if there was no answer."""
    while error is not None:
        if (status := getattr(getattr(error, "response", None), "status_code", None)) is not None:
            return status
        error = error.__cause__
    return None


def reason_of(error: BaseException) -> str:
    """The Hub's own words if it sent any, and else the first line of the error."""
    text = getattr(error, "server_message", None) or str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__
