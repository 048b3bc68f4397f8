"""Training options."""

from typing import Literal

from driftwire.models.errors import InvalidOptionError
from driftwire.models.options import Options

Learner = Literal["cw", "mira", "svm"]
Task = Literal["classifier", "tagger", "genre", "truecaser", "familiarity"]

MAX_SEED = 2**32 - 1  # scikit-learn's limit for `random_state`
_MAX_COST = 1_000_000  # chosen by hand


class Training(Options, frozen=True, kw_only=True):
    learner: Learner = "cw"
    passes: int = 5  # epochs, for CW and MIRA
    confidence: float = 0.85  # CW's η: the probability of a correct prediction that each update must reach
    cost: float = 0.1  # MIRA's and the SVM's C: the upper bound on one example's step size or dual weight
    seed: int = 0  # for shuffling the examples

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, is_valid, requirement in (
            ("passes", self.passes >= 1, "at least 1"),
            ("confidence", 0.5 < self.confidence < 1, "above 0.5 and below 1"),
            ("cost", 0 < self.cost <= _MAX_COST, f"above 0 and at most {_MAX_COST}"),
            ("seed", 0 <= self.seed <= MAX_SEED, f"from 0 to {MAX_SEED}"),
        ):
            if not is_valid:
                raise InvalidOptionError(name, f"it must be {requirement}, not {getattr(self, name)}")


DEFAULT_TRAINING = Training()
