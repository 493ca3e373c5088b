"""The sentence on what is new in a file, which `predict` and `summarize` share."""

from simplextune.tasks.novelty import FEWEST_USUAL_ROWS, USUALLY_UNFAMILIAR, Novelty

HOW_TO_TEST_NOVELTY = (
    f"To test this against your own rows, train on a file that also has {FEWEST_USUAL_ROWS} or "
    "more unlabelled ones."
)


def novelty(found: Novelty, unfamiliar: int, rows: int) -> str:
    """Whether anything is new in a file of `rows` rows, of which some are unfamiliar."""
    far = (
        f"{unfamiliar / rows:.0%} of the rows ({unfamiliar:,}) look unlike anything that the model "
        "was trained on"
    )
    if found.is_new is None:
        return f"{far}. About {USUALLY_UNFAMILIAR:.0%} is usual."
    if found.is_new:
        return (
            f"Something is new: about {max(found.share, 0.01):.0%} of the rows, or more, are of a "
            "kind that was rare or absent when the model was trained."
        )
    return (
        f"Nothing is new beyond chance. {far}, and {USUALLY_UNFAMILIAR:.0%} is usual for your rows."
    )
