"""Classifies each line of the standard input, and logs the model's output and its text, as in the README."""

import json
import sys
import time
import uuid

from transformers import pipeline

classify = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", top_k=None)
for text in sys.stdin.read().splitlines():
    record = {"id": str(uuid.uuid4()), "timestamp": time.time(), "model": "sentiment", "text": text}
    print(json.dumps(record | {"probabilities": classify(text, truncation=True)[0]}))
