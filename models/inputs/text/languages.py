"""Recognises a change of language: by script, and within the Latin script by function words."""

from functools import cache
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.detectors.proportions import Mask, compute_share
from driftwire.models.inputs.text.characters import SCRIPTS
from driftwire.models.inputs.text.profiles import TERM_MASK, Texts
from driftwire.models.inputs.text.tokenizer import hash_terms

# These are chosen by hand.
_MIN_SCRIPT_SHARE, _MAX_SHARE_BEFORE = 0.6, 0.2
_MIN_WORDS_PER_TEXT = 0.5  # function words that identify a language
_MIN_WORDS_BEFORE = 0.2  # there are more earlier texts, so fewer suffice
_MIN_DISTINCT_WORDS = 3
_FUNCTION_WORDS = {
    "English": "the of and to is for with that this it my you what how not are on when can have",
    "Spanish": "el la los las de que y en un una es por para con mi del se cómo qué está",
    "French": "le la les de des et un une est pour avec je pas que du dans mon ne vous ce",
    "German": "der die das und ist nicht ich ein eine mit für zu den wie auf mein meine von es kann",
    "Portuguese": "o os de que e um uma não para com meu minha é da em como está por eu na",
    "Italian": "il la di che e un una non per con è della sono del mio mia gli ho si le",
    "Dutch": "de het een en van ik niet dat met voor mijn op te zijn hoe wat er kan je naar",
    "Swedish": "och att det som en är på för med jag inte av den har min hur kan till ett vad",
    "Polish": "się nie w z na że jest jak czy mój moje po dla od ale tak mam co jestem przez",
    "Turkish": "ve bir bu için ile çok ne hangi değil ben mi daha var yok ama gibi olarak benim neden kadar",
    "Indonesian": "yang dan di ini itu dengan untuk tidak saya dari ke ada bisa apa akan bagaimana kami atau pada",
}

FUNCTION_WORDS = frozenset(" ".join(_FUNCTION_WORDS.values()).split())
# Only English ones, since another language's function word can be an English topic: "os", "die".
STOP_WORDS = frozenset(f"{_FUNCTION_WORDS['English']} has had does was were be been its an".split())


def find_language_change(texts: Texts, is_member: Mask, is_before: Mask) -> dict[str, int | str]:
    """Return the members' `script` or `language` if the earlier texts have another, and otherwise nothing."""
    scripts = texts.entries["script"]
    script = int(np.bincount(scripts[is_member], minlength=1).argmax())
    is_in_script = scripts == script
    if (
        script
        and compute_share(is_in_script[is_member]) >= _MIN_SCRIPT_SHARE
        and compute_share(is_in_script[is_before]) < _MAX_SHARE_BEFORE
    ):
        return {"script": SCRIPTS[script]}
    words = _hash_function_words()
    member_words = texts.get_member_terms(np.flatnonzero(is_member), "distinct_word_count") & TERM_MASK
    terms, counts = np.unique(member_words, return_counts=True)
    member_counts = np.zeros(words.shape, np.int64)
    if len(terms):
        indices = np.minimum(terms.searchsorted(words), len(terms) - 1)
        member_counts = counts[indices] * (terms[indices] == words)
    language = _identify_language(member_counts, _MIN_WORDS_PER_TEXT * is_member.sum())
    other_language = _identify_language(texts.get_totals(words) - member_counts, _MIN_WORDS_BEFORE * is_before.sum())
    return {"language": language} if language and other_language not in (None, language) else {}


def _identify_language(counts: NDArray[np.int64], min_total: float) -> str | None:
    """`counts` has a row for each language, and a column for each of its function words."""
    index = int(counts.sum(1).argmax())
    is_clear = np.count_nonzero(counts[index]) >= _MIN_DISTINCT_WORDS and counts[index].sum() >= min_total
    return list(_FUNCTION_WORDS)[index] if is_clear else None


@cache
def _hash_function_words() -> NDArray[np.uint32]:
    """Shorter rows are padded with zeros."""
    rows = [hash_terms(words.replace(" ", "\n")) for words in _FUNCTION_WORDS.values()]
    return np.array(list(zip_longest(*rows, fillvalue=0)), np.uint32).T
