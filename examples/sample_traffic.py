"""Synthetic traffic for the README's example, and its true labels.

python examples/sample_traffic.py films         # prints 400 film reviews, which a sentiment model finds easy
python examples/sample_traffic.py deliveries    # prints 300 remarks on deliveries, which it finds hard
python examples/sample_traffic.py label FILE    # fills in the `label` column of an exported CSV file
"""

import csv
import random
import sys
from pathlib import Path

from reviews import OPENINGS, OPINIONS, SUBJECTS

OCCASIONS = ["Saw it", "We watched it", "Rented it", "Streamed it", "Caught a screening", "Finally saw it"]
DAYS = ["on Monday", "on Friday", "last night", "yesterday", "at the weekend", "this morning", "last week", "today"]
COMPANIONS = ["alone", "with friends", "with my sister", "with the family", "with a colleague", "with my father"]
ITEMS = ["kettle", "toaster", "lamp", "charger", "jacket", "keyboard", "blender", "mattress", "printer", "bicycle"]
REMARKS = {
    "positive": ["came two days early", "arrived without a scratch", "was replaced at no cost", "was perfectly packed"],
    "negative": ["is still not here", "arrived broken", "came in lovely little pieces", "was thrown over the fence"],
}


def generate_film_review(rng: random.Random) -> str:
    opinion = rng.choice(rng.choice(list(OPINIONS.values())))
    occasion = f"{rng.choice(OCCASIONS)} {rng.choice(DAYS)} {rng.choice(COMPANIONS)}."
    return f"{occasion} {rng.choice(OPENINGS)} {rng.choice(SUBJECTS['films'])} was {opinion}."


def generate_delivery_remark(rng: random.Random) -> str:
    remark, courier = rng.choice(rng.choice(list(REMARKS.values()))), rng.choice(["courier", "driver", "depot", "post"])
    return f"My {rng.choice(ITEMS)} order, shipped {rng.choice(DAYS)} by your {courier}, {remark}."


def find_label(text: str) -> str:
    return next(label for label in OPINIONS if any(phrase in text for phrase in OPINIONS[label] + REMARKS[label]))


def label_file(path: Path) -> None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": find_label(row["text"])} for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    rng = random.Random(0)
    match sys.argv[1:]:
        case ["films"]:
            print(*(generate_film_review(rng) for _ in range(400)), sep="\n")
        case ["deliveries"]:
            print(*(generate_delivery_remark(rng) for _ in range(300)), sep="\n")
        case ["label", file_name]:
            label_file(Path(file_name))
        case _:
            sys.exit(__doc__)
