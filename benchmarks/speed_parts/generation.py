"""BLEU of GPT-2 on the E2E NLG data, before and after training on a few hundred rows.

DATA is a folder with E2E's trainset.csv (or trainset.csv.gz) and devset.csv.
"""

import argparse
from itertools import zip_longest

import pandas as pd
import sacrebleu

from simplextune import TextGenerator

NEW_TOKENS = 64


def bleu(outputs: list[str], references: pd.Series) -> float:
    """Corpus BLEU against all of each input's references, which vary in number."""
    return sacrebleu.corpus_bleu(outputs, list(zip_longest(*references))).score


def untrained(model: TextGenerator, sources: list[str]) -> list[str]:
    """What the frozen backbone writes after the same text, decoded greedily."""
    stock, tokenizer = model.backbone_.model, model.backbone_.tokenizer
    batch = [tokenizer(f"{source}\n")["input_ids"] for source in sources]
    tokenizer.pad_token = tokenizer.eos_token
    padded = tokenizer.pad({"input_ids": batch}, padding_side="left", return_tensors="pt")
    written = stock.generate(
        **padded.to(stock.device), max_new_tokens=NEW_TOKENS, pad_token_id=tokenizer.eos_token_id
    )
    return tokenizer.batch_decode(
        written[:, padded["input_ids"].shape[1] :], skip_special_tokens=True
    )


def generation(options: argparse.Namespace) -> None:
    train = pd.read_csv(min(options.data.glob("trainset.csv*"))).sample(
        options.rows, random_state=0
    )
    references = pd.read_csv(options.data / "devset.csv").groupby("mr")["ref"].agg(list)
    references = references.sample(options.inputs, random_state=0)
    sources = list(references.index)

    model = TextGenerator(max_epochs=options.epochs, max_new_tokens=NEW_TOKENS)
    model.fit(train["mr"], train["ref"])
    print(f"{len(train)} rows; {len(sources)} inputs with {references.map(len).sum()} references")
    for epoch in model.history_:
        print(f"epoch {epoch['epoch']}: held-out loss {-epoch['validation_score']:.2f}")
    print(f"BLEU before training: {bleu(untrained(model, sources), references):.1f}")
    print(f"BLEU after training:  {bleu(model.predict(sources), references):.1f}")
