"""The data sets. `quick` reads what is embedded; `paper` reads or fills `DPBOOK_DATA`."""

from lib.data.loaders import (
    load_adult,
    load_ag_news,
    load_bank,
    load_counterfitted,
    load_glove,
    load_imdb,
    load_mnist,
)

__all__ = [
    "load_adult",
    "load_ag_news",
    "load_bank",
    "load_counterfitted",
    "load_glove",
    "load_imdb",
    "load_mnist",
]
