"""Prints reference.json: the models' outputs under PyTorch. Takes the folder of models."""

import json
import sys

import torch
from transformers import AutoModel, AutoTokenizer, pipeline

PAIRS = [
    ("The bar chart shows that sales rose in Germany.", "Sales went up."),
    ("Marie Curie worked at the University of Paris.", "Nobody worked in France."),
    ("What does the second figure say about rainfall?", "A map of monthly rainfall by region"),
    ("Please book a table for two.", "A scatter plot of mass against velocity"),
    ("The Nile is longer than the Thames, says NASA.", "The Thames is the longer river."),
]


def similarity(folder: str, first: str, second: str) -> float:
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    a, b = (model(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1) for text in (first, second))
    return round(float(torch.cosine_similarity(a, b)), 4)


def main(models: str) -> None:
    infer = pipeline("text-classification", f"{models}/nli-MiniLM2-L6-H768", top_k=None)
    tokenizer = AutoTokenizer.from_pretrained(f"{models}/bert-base-NER", do_lower_case=False)
    tag = pipeline("ner", f"{models}/bert-base-NER", tokenizer=tokenizer, aggregation_strategy="first")
    cases = [
        {
            "first": first,
            "second": second,
            "similarity": similarity(f"{models}/all-MiniLM-L6-v2", first, second),
            **{row["label"]: round(row["score"], 4) for row in infer([{"text": first, "text_pair": second}])[0]},
            "entities": [first[entity["start"] : entity["end"]] for entity in tag(first)],
        }
        for first, second in PAIRS
    ]
    print(json.dumps(cases, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
