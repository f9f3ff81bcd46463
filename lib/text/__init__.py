"""Attacking and certifying text classifiers under word substitution."""

from lib.text.attacks import PWWS, Genetic, TextFooler
from lib.text.ball import Ball
from lib.text.bow import BagOfWordsClassifier
from lib.text.classes import SynonymClasses, build_classes
from lib.text.cnn import CNNClassifier
from lib.text.dne import DNEClassifier, train_dne
from lib.text.exponential import ExponentialNoise, swap_tradeoff
from lib.text.huggingface import HuggingFaceClassifier
from lib.text.ibp import BoundedClassifier, train_bounded
from lib.text.language import Entities
from lib.text.lstm import LSTMClassifier
from lib.text.masking import MaskNoise
from lib.text.safer import SaferNoise
from lib.text.saved import load_classifier, load_defended
from lib.text.smoothing import Certificate, SmoothedClassifier
from lib.text.synonyms import SynonymTable, load_synonyms
from lib.text.textattack import for_textattack
from lib.text.training import train_classifier, train_lstm
from lib.text.victim import AttackResult
from lib.text.worddp import WordDP
from lib.text.words import Text

__all__ = [
    "PWWS",
    "AttackResult",
    "BagOfWordsClassifier",
    "Ball",
    "BoundedClassifier",
    "CNNClassifier",
    "Certificate",
    "DNEClassifier",
    "Entities",
    "ExponentialNoise",
    "Genetic",
    "HuggingFaceClassifier",
    "LSTMClassifier",
    "MaskNoise",
    "SaferNoise",
    "SmoothedClassifier",
    "SynonymClasses",
    "SynonymTable",
    "Text",
    "TextFooler",
    "WordDP",
    "build_classes",
    "for_textattack",
    "load_classifier",
    "load_defended",
    "load_synonyms",
    "swap_tradeoff",
    "train_bounded",
    "train_classifier",
    "train_dne",
    "train_lstm",
]
