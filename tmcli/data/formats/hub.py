"""This module loads data sets from the Hugging Face Hub with the `datasets` library."""

import re
from functools import partial

from tmcli.data.formats.parquet import class_names_of
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.formats.tagged.conll_articles import with_articles
from tmcli.errors import InputError

HUB_NAMES = {
    "ag_news": "hf:fancyzhx/ag_news",
    # The main branch is a loading script, which `datasets` refuses.
    "conll2003": "hf:eriktks/conll2003@refs/convert/parquet",
}
"""This maps short names that users may type, such as `ag_news`, to Hugging Face Hub addresses."""
_ADDRESS = re.compile(r"hf:(?P<path>[^:@/]+/[^:@/]+)(?::(?P<name>[^@]+))?(?:@(?P<revision>.+))?")
_CONLL_TAGS = ["O", *(f"{side}-{kind}" for kind in ("PER", "ORG", "LOC", "MISC") for side in "BI")]
_COPIES_OF_CONLL = ("eriktks/conll2003", "lhoestq/conll2003")
_UNNAMED_CLASSES = {
    "lhoestq/conll2003": {"ner_tags": {str(number): tag for number, tag in enumerate(_CONLL_TAGS)}}
}


def load_hub(data: str) -> dict[str, Table]:
    """Load a Hugging Face Hub data set, and return a map from each split's name to its table."""
    address = _ADDRESS.fullmatch(HUB_NAMES.get(data, data))
    if address is None:
        raise InputError(f"{data} is not a Hub address. Write hf:OWNER/NAME[:CONFIG][@REVISION].")
    import datasets

    try:
        splits = datasets.load_dataset(**address.groupdict())
    except Exception as error:  # The library has no common base for "not found" and "offline".
        raise InputError(
            f"{data} could not be loaded from the Hub: {' '.join(str(error).split())[:300]}\n"
            "Check the name and the connection, or download the files and give their folder."
        ) from error
    tables = {
        str(name): Table(
            SourceLocation(f"{data} ({name})", "row"),
            split.column_names,
            partial(enumerate, split, 1),
            class_names=_UNNAMED_CLASSES.get(address["path"], {}) | class_names_of(split.features),
        )
        for name, split in splits.items()
    }
    if address["path"] in _COPIES_OF_CONLL:
        return {name: with_articles(table) for name, table in tables.items()}
    return tables
