import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from lib.errors import InputError
from lib.text import MaskNoise, Text


def test_whole_words_are_masked_independently():
    noise = MaskNoise(mask_rate=0.7)
    drawn = Counter(noise.sample(Text("Can't <see>"), 4000, np.random.default_rng(0)).strings())
    law = {"Can't <see>": 0.09, "[MASK] <see>": 0.21, "Can't <[MASK]>": 0.21}
    law["[MASK] <[MASK]>"] = 0.49
    assert stats.chisquare([drawn[s] for s in law], 4000 * np.array([*law.values()])).pvalue > 0.001


def test_no_more_words_can_be_swapped_than_there_are():
    assert MaskNoise(mask_rate=0.7).tradeoff(Text("just three words"), 9)(0) == pytest.approx(0.343)


@pytest.mark.parametrize("rate", [0, 1, np.nan])
def test_rates_out_of_range(rate):
    with pytest.raises(InputError, match="mask_rate"):
        MaskNoise(mask_rate=rate)


def test_format_version_1(tmp_path):
    MaskNoise(mask_rate=0.9).save(path := tmp_path / "noise.json")
    stored = {"format": "dpbook-mask-noise", "format_version": 1, "mask_rate": 0.9}
    assert json.loads(path.read_text()) == stored
    assert MaskNoise.load(path) == MaskNoise(mask_rate=0.9)
