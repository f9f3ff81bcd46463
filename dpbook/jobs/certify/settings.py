"""The settings of the `certify` job."""

from typing import Literal

from pydantic import field_validator

import lib.settings
from lib.settings import (
    Count,
    Many,
    Maybe,
    Name,
    NonNegative,
    Positive,
    Probability,
    Profile,
    Share,
    Whole,
)
from lib.text.methods import described


class Settings(lib.settings.Settings):
    profile: Profile = "quick"
    """quick for the embedded data, paper for the full sets"""
    data: Name = "imdb"
    """imdb, ag_news, or a CSV, TSV, text, JSON Lines, Parquet or xlsx file"""
    text_column: Name = "text"
    """the column of texts, by name or by position from 0"""
    label_column: Name = "label"
    """the column of true labels, likewise"""
    header: Maybe[bool] = None
    """whether the first line names the columns; unset, found from the file"""
    sheet: Maybe[Name] = None
    """of a workbook; unset, the first that has both columns"""
    encoding: Name = "utf-8"
    """of text files"""
    limit: Maybe[Count] = None
    """rows to sample; unset, all of a file, or 100 (paper: 2,000) built in"""
    model: Maybe[Name] = None
    """lstm, cnn, bow, a folder, a hub name or file.py:name; unset, to suit"""
    fine_tune: bool = False
    """train a Hugging Face model on the noise first"""
    learning_rate: Positive = 5e-5
    """of that fine-tuning"""
    classes: Maybe[Many[Name]] = None
    """labels of your model's columns; unset, the sorted labels"""
    train_data: Maybe[Name] = None
    """what a model or guard trains on; unset, a split of data"""
    window: Maybe[Count] = None
    """words of a text that a new model reads; unset, 400 (bow: 1,000)"""
    clean_epochs: Maybe[Whole] = None
    """epochs with no defence; unset, to suit the model and data"""
    noisy_epochs: Maybe[Whole] = None
    """epochs with the noise or bound after those; unset, likewise"""
    synonyms: Name = "wordnet"
    """wordnet, counterfitted, or a JSON file of substitutes"""
    max_class_size: Count = 8
    """exponential only: most words in a synonym class"""
    method: Name = "vote"
    """the defence"""
    epsilon: Maybe[NonNegative] = None
    """unset, 0.1 a word (exponential) or 0.4 a text (worddp)"""
    mask_rate: Maybe[Probability] = None
    """the chance of masking a word; unset, to suit the method"""
    set_size: Maybe[Count] = None
    """most words that a word may become; unset, 100 (safer)"""
    estimator: Literal["repaired", "printed"] = "repaired"
    """worddp only: eq. 9 repaired, or printed"""
    max_swaps: Maybe[Count] = None
    """the radius; unset, to suit the texts' length (vote), or else 20"""
    max_accuracy_loss: Share = 0.02
    """that a guard may cost your model"""
    n_samples: Count = 1000
    """noisy copies of each text"""
    early_stop: bool = True
    """stop drawing once the votes suffice"""
    alpha: Probability = 0.001
    """the chance, for each row, of a false certificate"""
    fail_under: Maybe[Share] = None
    """status 3 if certified accuracy is lower, or the run is unfit"""
    fail_under_class: Maybe[Share] = None
    """the same for each class"""
    batch_size: Count = 128
    """texts given to the model at once; does not change the draws"""
    workers: Count = 1
    """processes of a local Dask cluster; 1 uses none"""
    scheduler: Maybe[Name] = None
    """the address of a Dask cluster of your own"""
    seed: Whole = 0
    """fixes the rows sampled, the training and the noise"""
    out_dir: Name = "out/certify"
    """where results go; the same run resumes there"""

    @classmethod
    def choices(cls) -> dict[str, dict[str, str]]:
        return {"method": described(certifying=True)}

    @field_validator("method")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in (known := cls.choices()["method"]):
            raise ValueError(f"it should be one of {', '.join(known)}")
        return name
