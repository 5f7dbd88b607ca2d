"""Two wordings of one request should get one answer.

The requests are synthetic: a language model wrote them. This example needs `pip install sentence-transformers`,
and downloads sentence-transformers/all-MiniLM-L6-v2.
"""

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

import spark_derand as sd

PARAPHRASES = [
    ("I need a loan to repair my roof.", "I need a loan to fix my roof."),
    ("We want to buy a used car for commuting.", "We would like to purchase a used car for the commute."),
    ("I am consolidating three credit card debts.", "I want to combine my three credit card debts into one."),
    ("The money will pay for my daughter's tuition.", "The funds will cover my daughter's tuition fees."),
    ("My bakery needs a second oven.", "I need another oven for my bakery."),
    ("I have to pay for dental surgery next month.", "Next month I must pay for dental surgery."),
    ("We are installing solar panels on the house.", "We plan to put solar panels on our house."),
    ("I am moving to another city for a new job.", "I am relocating to a different city for a new job."),
    ("The farm's tractor broke and must be replaced.", "We have to replace the broken tractor on the farm."),
    ("We need help paying for our wedding.", "We need some help with the cost of our wedding."),
    ("I want a laptop for my freelance design work.", "I would like to buy a laptop for freelance design."),
    ("Our boiler failed and winter is coming.", "The boiler has broken down just before winter."),
]
SEEDS = 200

texts = [text for pair in PARAPHRASES for text in pair]
embeddings = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
# A score of 0.5 is the hardest case: the draw alone decides.
table = pd.DataFrame({"text": texts, "embedding": list(embeddings), "score": 0.5})

for name, settings in {
    "SimHash, 2 bits": {"features": [sd.Vector("embedding", bits=2)]},
    "SimHash, 4 bits": {"features": [sd.Vector("embedding", bits=4)]},
    "SimHash, 8 bits": {"features": [sd.Vector("embedding", bits=8)]},
    "hash of the text": {"features": ["text"], "scheme": "pairwise"},
}.items():
    decisions = np.array(
        [sd.fit(table, draws=1, seed=seed, **settings).label(table)["decision"] for seed in range(SEEDS)]
    )
    first, second = decisions[:, 0::2], decisions[:, 1::2]
    unrelated = np.roll(second, 1, axis=1)
    print(
        f"{name}: paraphrases agree {np.mean(first == second):.0%}, unrelated texts {np.mean(first == unrelated):.0%}"
    )
