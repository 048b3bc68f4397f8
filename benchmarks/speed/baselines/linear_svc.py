"""scikit-learn's linear SVM on unigrams and bigrams, trained on a JSON Lines file."""

import sys
from pathlib import Path

import msgspec
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

rows = msgspec.json.Decoder().decode_lines(Path(sys.argv[1]).read_bytes())
features = CountVectorizer(ngram_range=(1, 2), binary=True).fit_transform(row["text"] for row in rows)
LinearSVC(C=0.1).fit(features, [row["label"] for row in rows])
