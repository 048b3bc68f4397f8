"""The domain-shift experiments and the parameter selection of Dredze, Oates and Piatko (EMNLP 2010)."""
