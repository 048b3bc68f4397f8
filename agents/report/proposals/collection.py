"""Collects the proposals of one or more corpora."""

from collections.abc import Iterable

import sqlalchemy as sa

from driftwire.agents.report.proposals.contexts import CorpusContexts
from driftwire.agents.report.proposals.merges import propose_merges
from driftwire.agents.report.proposals.proposal import Proposal
from driftwire.agents.report.proposals.retirements import propose_retirements
from driftwire.agents.report.proposals.splits import propose_splits


def build_proposals(connection: sa.Connection, corpora: Iterable[str]) -> list[Proposal]:
    """Return the proposals by descending impact. A tag has at most one."""
    proposals: dict[tuple[str, str], Proposal] = {}
    for corpus in sorted(corpora):
        contexts = CorpusContexts(connection, corpus)
        for propose in (propose_merges, propose_splits, propose_retirements):
            for proposal in propose(contexts):
                proposals.setdefault((corpus, proposal.concept), proposal)
    return sorted(proposals.values(), key=lambda proposal: -proposal.impact)
