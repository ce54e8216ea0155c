"""Give a pretrained model the characters of the training text that its tokenizer lacks.

Only single characters are added. A tokenizer is shipped with its model, so it must spell out no
word of a training text.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer, models
from torch import Tensor

_FEWEST_TEXTS = 2
"""A character of one text alone teaches nothing about others, and could give that text away."""
_RANDOM_SHARE = 0.5
"""The length of a new embedding's random part, relative to the part that its name gives. It keeps
characters apart whose names are nearly the same."""
_ROWS_TO_MEASURE = 4096


def missing_symbols(tokenizer: Any, read: Iterable[str], written: Iterable[str] = ()) -> list[str]:
    """Return the characters to add, for texts that a model reads and texts that it must write."""
    counts = Counter(character for text in set(read) for character in set(text))
    common = {character for character, count in counts.items() if count >= _FEWEST_TEXTS}
    wanted = common.union(*written)
    # The model sees characters after normalising, which may fold case or take a syllable apart.
    normaliser = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    if normaliser is not None:
        wanted = set().union(*map(normaliser.normalize_str, wanted))
    candidates = sorted(character for character in wanted if not character.isspace())
    if not candidates or tokenizer.unk_token_id is None:
        return []
    encoded = tokenizer(candidates, add_special_tokens=False)["input_ids"]
    unknown = [
        character
        for character, ids in zip(candidates, encoded, strict=True)
        if tokenizer.unk_token_id in ids
    ]
    if not unknown or _is_unigram(tokenizer):
        return unknown
    # An added token splits every word that holds it, so it must not be part of a known one.
    ordinary = tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens)
    spelt = set("".join(token.removeprefix("##") for token in ordinary))
    return [character for character in unknown if character not in spelt]


@torch.no_grad()
def add_symbols(model: Any, tokenizer: Any, symbols: Sequence[str]) -> None:
    """Add a token for each, with an embedding that starts near the words of its Unicode name.

    So even a frozen encoder reads a crying face as something like "crying face".
    """
    names = [_describing_tokens(tokenizer, symbol) for symbol in symbols]
    known = len(tokenizer)
    if _is_unigram(tokenizer):
        _extend_unigram(tokenizer.backend_tokenizer, symbols)
    else:
        tokenizer.add_tokens(list(symbols))
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    ids = tokenizer.convert_tokens_to_ids(list(symbols))
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    for table in {layer.weight for layer in layers if layer is not None}:
        table[ids] = _starting_rows(table[:known], symbols, names)


def _describing_tokens(tokenizer: Any, symbol: str) -> list[int]:
    """Return the ids of the letter under an accented letter's accent, or of the Unicode name."""
    base = tokenizer.convert_tokens_to_ids(unicodedata.normalize("NFD", symbol)[0])
    if symbol.isalpha() and base not in (None, tokenizer.unk_token_id):
        return [base]
    name = unicodedata.name(symbol, "symbol").lower()
    return tokenizer(name, add_special_tokens=False)["input_ids"]


def _starting_rows(table: Tensor, symbols: Sequence[str], names: list[list[int]]) -> Tensor:
    """Each row depends on its symbol alone, and lies as far from the centre as the others do."""
    sample = table[:: max(1, len(table) // _ROWS_TO_MEASURE)]
    centre = sample.mean(dim=0)
    radius = (sample - centre).norm(dim=1).mean()
    rows = []
    for symbol, name in zip(symbols, names, strict=True):
        generator = torch.Generator().manual_seed(ord(symbol))
        random = torch.randn(len(centre), generator=generator).to(table.device)
        meaning = (table[name] - centre).sum(dim=0)
        rows.append(centre + radius * _unit(_unit(meaning) + _RANDOM_SHARE * _unit(random)))
    return torch.stack(rows)


def _unit(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=0)


def _is_unigram(tokenizer: Any) -> bool:
    return tokenizer.is_fast and isinstance(tokenizer.backend_tokenizer.model, models.Unigram)


def _extend_unigram(backend: Tokenizer, symbols: Sequence[str]) -> None:
    """Put them in the vocabulary itself. After an added token, T5 would write a space."""
    description = json.loads(backend.to_str())
    vocabulary = description["model"]["vocab"]
    lowest = min(score for _, score in vocabulary)
    # Added tokens are numbered on from the vocabulary's end, and must keep their numbers.
    beyond = [backend.id_to_token(at) for at in range(len(vocabulary), backend.get_vocab_size())]
    vocabulary += [[token, lowest] for token in (*beyond, *symbols)]
    backend.model = Tokenizer.from_str(json.dumps(description)).model
