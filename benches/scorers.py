"""The time of a whole warm compile whose new message is scored against earlier images, beside one with a single image.

Usage: python benches/scorers.py   (needs `tersec models pull`)
"""

import statistics
import time
from pathlib import Path

import tersec
from image_bills import png

ROOT = Path(__file__).resolve().parents[1]
DESCRIPTION = "Bar chart of quarterly revenue by region for 2024, with Europe and Asia ahead of the Americas"
# The example that a sidecar is given, and that its scorers take after.
WRITTEN = (ROOT / "scorers/src/instructions.md").read_text().split("```python\n")[1].split("```")[0]
INFERRING = (ROOT / "examples/published_scorer.py").read_text()
MESSAGES = 30


def milliseconds(run: str, images: int, scorer: str | None, budget: int = 128) -> float:
    context = tersec.Context("claude-sonnet-5")
    for number in range(images):
        description = f"Figure {number}: {DESCRIPTION}"
        if scorer:
            context.image(png(number), description=description, scorer=f"# For figure {number}.\n{scorer}")
        else:
            context.image(png(number), description=description)
    conversation = tersec.Compiler(recall="on", scorers={"inference_budget": budget}).conversation()
    seconds = []
    for week in range(MESSAGES):
        # The models remember what they have read, so no message comes twice.
        context.user(f"Which region grew fastest in the chart, by week {week}{run}?")
        start = time.perf_counter()
        conversation.compile(context)
        seconds.append(time.perf_counter() - start)
        context.assistant("Asia.")
    return statistics.median(seconds[1:]) * 1e3


def main() -> None:
    one = milliseconds("a", 1, None)
    for name, taken in [
        ("1 image, the default scorer", one),
        ("20 images, the default scorer", milliseconds("b", 20, None)),
        ("20 images, each with a written scorer", milliseconds("c", 20, WRITTEN)),
        ("20 images, each with one that infers", milliseconds("d", 20, INFERRING)),
        ("5 of those, with no budget", milliseconds("e", 5, INFERRING, budget=1 << 30)),
    ]:
        print(f"{name:40}{taken:6.1f} ms {taken / one:5.1f} times the first")


if __name__ == "__main__":
    main()
