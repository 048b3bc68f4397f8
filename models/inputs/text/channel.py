"""One version's texts."""

from collections.abc import Container, Iterator

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import (
    GROW_INDEX,
    MIN_ODDS_RATIO,
    MIN_REFERENCE_LENGTH,
    REPORT_FORMAT,
    SEARCH_CLUSTER,
    Candidate,
    Channel,
    Profile,
    Scores,
)
from driftwire.models.inputs.detectors.proportions import Mask, compute_evidence, find_split
from driftwire.models.inputs.detectors.recency import (
    MAX_WINDOW_LENGTH,
    MAX_WINDOW_SHARE,
    compute_log_prior,
    find_recent_cluster,
)
from driftwire.models.inputs.text import formats, layout, profiles, screening
from driftwire.models.inputs.text.layout import SPELLED_TERM, SPELLING, TOTAL, WINDOW_LENGTHS, TextArrays
from driftwire.models.inputs.text.profiles import Texts
from driftwire.models.inputs.text.tokenizer import FORMAT_COUNT, MAX_TERM_COUNT, PAIR_FLAG, Tokenizer
from driftwire.models.runtime.arrays import copy_with_capacity
from driftwire.models.runtime.state import State, load_records

_RESCORING_MARGIN = 3.5  # with less evidence, a cluster rarely reaches the threshold; from generated runs

# These are chosen by hand.
_MAX_SPELLING_COUNT = 4096  # above this, the least frequent quarter is discarded
_SPARE_POOL_LENGTH = 16 * MAX_TERM_COUNT
_SLOTS_PER_KEY = 8  # of the index, for each of `latest_entries`
_FIRST_VANISHING_COLUMN = 2  # shorter windows show only a change of domain
_VANISHING_MARGIN = 4.0  # added to the threshold, since every frequent term is tested
_STEADY_BLOCK_COUNT = 6  # a term that vanishes must have occurred in this many equal parts of the earlier history


class TextChannel(Channel):
    field = "text"

    def __init__(self) -> None:
        super().__init__(layout.HEADER, layout.ENTRY)
        self._pool = np.zeros(0, np.uint32)
        self._spellings: NDArray[np.void] = np.zeros(0, SPELLED_TERM)
        self._searches: NDArray[np.void] = np.zeros(0, layout.SEARCH)
        self._build_index()

    @property
    def texts(self) -> Texts:
        return Texts(self.entries, self._pool, self._index)

    @property
    def spellings(self) -> NDArray[np.void]:
        return self._spellings[: self.header["spelling_count"]]

    def reserve(self, added_count: int, tokenizer: Tokenizer) -> TextArrays:
        """Return the arrays, with capacity for `added_count` entries, and for the terms of at least one."""
        entries = self.entries
        pool_end = int(entries["term_start"][-1]) + int(entries["term_count"][-1]) if len(entries) else 0
        if self.header["end"] + added_count >= len(self._entries) or pool_end + MAX_TERM_COUNT > len(self._pool):
            pool_start = int(entries["term_start"][0]) if len(entries) else 0
            np.maximum(self._latest_entries - self.header["start"], -1, out=self._latest_entries, casting="unsafe")
            self._pool = copy_with_capacity(self._pool[pool_start:pool_end], pool_end - pool_start + _SPARE_POOL_LENGTH)
            self._set_entries(entries, added_count)
            self.entries["term_start"] -= pool_start
        if self.header["spelling_count"] + MAX_TERM_COUNT > len(self._spellings):
            self._spellings = copy_with_capacity(self.spellings, len(self.spellings) + MAX_TERM_COUNT)
        arrays = self._entries, self._pool, self._index, self._latest_entries, self._spellings, self._searches
        return TextArrays(self._headers, *arrays, tokenizer)

    def compute_scores(self, profile: Profile, start_index: int = 0) -> Scores:
        entries = self.entries[start_index:]
        if profile.format:
            return formats.has_format(entries, profile).astype(np.float32)
        return profiles.score_profile(Texts(entries, self._pool, self._index), profile)

    def cancel_search(self, slots: Container[int]) -> None:
        """Drop the search that the kernel has requested, if its term has one of these `slots`."""
        if int(self.header["seed_term"]) % layout.SLOT_COUNT in slots:
            self.header["actions"] &= ~SEARCH_CLUSTER

    def prune_spellings(self) -> None:
        if len(self.spellings) > _MAX_SPELLING_COUNT:
            order = np.argsort(-self.texts.get_totals(self.spellings["term"]), kind="stable")
            self._spellings = self.spellings[order[: 3 * _MAX_SPELLING_COUNT // 4]]
            self.header["spelling_count"] = len(self._spellings)
            self._index_spellings()

    def find_vanished_term(self, threshold: float) -> Iterator[Candidate]:
        """Yield the texts of the term, if any, that occurred steadily and has most clearly become rare."""
        count, threshold, terms = len(self.entries), threshold + _VANISHING_MARGIN, self.spellings["term"]
        terms = terms[self.texts.get_totals(terms) > threshold]
        lengths = WINDOW_LENGTHS[_FIRST_VANISHING_COLUMN:]
        lengths = lengths[lengths < MAX_WINDOW_SHARE * count]
        counts = self._index[terms % len(self._index)].astype(np.int64)
        hits = counts[:, _FIRST_VANISHING_COLUMN : _FIRST_VANISHING_COLUMN + len(lengths)]
        old_hits = np.minimum(counts[:, TOTAL, None] - hits, count - lengths)
        expected = old_hits * (lengths / (count - lengths))
        rows, columns = np.nonzero((MIN_ODDS_RATIO * hits < expected) & (expected > threshold / 4))
        hits, old_hits = hits[rows, columns], old_hits[rows, columns]
        evidence = -compute_evidence(hits, lengths[columns], hits + old_hits, count)
        for index in np.argsort(-evidence, kind="stable")[: np.count_nonzero(evidence > threshold)]:
            term = int(terms[rows[index]])
            search = self._searches[term % layout.SEARCH_CACHE_SIZE]
            if screening.is_search_due(self.header, search, ~term, evidence[index]):
                search["term"], search["evidence"] = ~term, 2 * evidence[index]
                search["entry_count"] = self.header["entry_count"]
                is_holder = np.zeros(count, bool)
                is_holder[self.texts.find_holders(term)] = True
                onset_index, _ = find_split(is_holder, -1, MIN_REFERENCE_LENGTH)
                block_counts = [block.sum() for block in np.array_split(is_holder[:onset_index], _STEADY_BLOCK_COUNT)]
                if min(block_counts) * MIN_ODDS_RATIO > np.mean(block_counts):
                    yield Candidate(np.flatnonzero(is_holder[:onset_index]), onset_index, evidence[index], direction=-1)
                    return

    def _run_actions(self, actions: int, threshold: float) -> Iterator[Candidate]:
        if actions & GROW_INDEX:
            self._searches = np.zeros(layout.SEARCH_CACHE_SIZE + FORMAT_COUNT, layout.SEARCH)
            self._build_index()
        if actions & REPORT_FORMAT:
            bits = int(self.header["burst_formats"])
            yield from formats.find_format_candidates(self.entries, bits, threshold + screening.FORMAT_MARGIN)
        if actions & SEARCH_CLUSTER:
            yield from self._search_cluster(int(self.header["seed_term"]), threshold)

    def _search_cluster(self, seed_term: int, threshold: float) -> Iterator[Candidate]:
        """The recent holders of `seed_term` select a cluster, whose recent members rank the history again."""
        texts, count = self.texts, len(self.entries)
        holders = texts.find_holders(seed_term)
        lengths = count - holders
        evidence = compute_evidence(np.arange(len(holders), 0, -1), lengths, len(holders), count)
        is_recent = lengths <= min(MAX_WINDOW_LENGTH, MAX_WINDOW_SHARE * count)
        first = np.where(is_recent, evidence + compute_log_prior(lengths), -np.inf).argmax()
        recency, members = find_recent_cluster(profiles.score_cluster(texts, holders[first:]))
        if recency > threshold - _RESCORING_MARGIN and len(members) > 1:
            second_recency, members = find_recent_cluster(profiles.rescore_cluster(texts, members))
            recency = (recency + second_recency) / 2
        if len(members):
            yield Candidate(members, int(members[0]), recency)

    def _fit_weights(self, members: NDArray[np.int64]) -> tuple[Profile, Scores]:
        return profiles.fit_profile(self.texts, members, self.spellings["term"])

    def _export_history(self, is_kept: Mask) -> State:
        entries = self.entries[is_kept]
        start = int(self.entries["term_start"][0]) if len(is_kept) else 0
        is_term_kept = self.texts.expand_to_terms(is_kept)
        entries["term_start"] = np.cumsum(entries["term_count"]) - entries["term_count"]
        pool = self._pool[start : start + len(is_term_kept)][is_term_kept]
        return {"entries": entries, "pool": pool, "spellings": self.spellings, "searches": self._searches}

    def _load_history(self, state: State) -> None:
        self._set_entries(load_records(state["entries"], layout.ENTRY))
        self._pool, self._spellings = state["pool"], load_records(state["spellings"], SPELLED_TERM)
        self._searches = load_records(state["searches"], layout.SEARCH)
        self._build_index()

    def _build_index(self) -> None:
        """Derive the index, the header's counts and `latest_entries` from the history."""
        header, entries = self.header, self.entries
        is_grown = header["entry_count"] >= MIN_REFERENCE_LENGTH
        slot_count = layout.SLOT_COUNT if is_grown else layout.INITIAL_SLOT_COUNT
        self._index = np.zeros((slot_count, SPELLING + 1), np.uint16)
        for column, length in enumerate([*WINDOW_LENGTHS, len(entries)]):
            window = entries[max(len(entries) - length, 0) :]
            terms = Texts(window, self._pool, self._index).get_terms()
            slots, counts = np.unique(terms % slot_count, return_counts=True)
            self._index[slots, column] = counts
            header["word_counts"][column] = np.count_nonzero(terms < PAIR_FLAG)
            header["format_counts"][:, column] = (window["formats"][:, None] >> np.arange(FORMAT_COUNT) & 1).sum(0)
        self._index_spellings()
        self._latest_entries = np.full(slot_count // _SLOTS_PER_KEY, -1, np.int32)
        rows, columns = np.nonzero(entries["keys"])
        keys = entries["keys"][rows, columns] % len(self._latest_entries)
        np.maximum.at(self._latest_entries, keys, (rows + header["start"]).astype(np.int32))

    def _index_spellings(self) -> None:
        self._index[:, SPELLING] = 0
        self._index[self.spellings["term"] % len(self._index), SPELLING] = np.arange(1, len(self.spellings) + 1)
