"""Monitor a scikit-learn pipeline. After 500 film reviews, the input shifts to kitchenware reviews.

python examples/scikit_learn_pipeline.py > predictions.jsonl
driftwire replay --predictions predictions.jsonl --out results
"""

import json
import time

from reviews import generate_reviews
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from driftwire.models.classifiers.familiarity import Familiarity

training_texts, training_labels = generate_reviews("films", 1000, seed=1)
pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(training_texts, training_labels)
familiarity = Familiarity.train(training_texts)

texts = generate_reviews("films", 500, seed=2)[0] + generate_reviews("kitchenware", 300, seed=3)[0]
start = int(time.time()) - 60 * len(texts)
for index, (row, fields) in enumerate(zip(pipeline.predict_proba(texts), familiarity.fields(texts), strict=True)):
    probabilities = dict(zip(pipeline.classes_.tolist(), row.tolist(), strict=True))
    record = {"id": index, "timestamp": start + 60 * index, "model": "reviews", "probabilities": probabilities}
    print(json.dumps(record | fields))
