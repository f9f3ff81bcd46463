"""Our classifiers as TextAttack's model wrappers. TextAttack is imported only when one is made."""

from collections.abc import Callable, Sequence

import numpy as np

from lib.errors import InputError, require_texts
from lib.text.attacks.victim import Randomised
from lib.text.classifiers import Model, Scores, as_function, scores
from lib.text.smoothing import Seed


def for_textattack(
    classifier: Model | Randomised, *, rng: Seed = None
) -> Callable[[Sequence[str]], Scores]:
    """`classifier` as a `textattack.models.wrappers.ModelWrapper`, for any black-box attack.

    A plain model or a `BoundedClassifier` gives its probabilities. A `SmoothedClassifier`, `WordDP`
    or `DNEClassifier` gives the scores behind its served answer, on fresh draws from `rng`, so each
    query costs up to `n_samples` noisy copies.

    TextAttack takes the top score as the answer and knows no abstention. Against noise, what it
    calls a success may be a lucky draw or a close vote: confirm it with `classifier.predict`.
    """
    if not (isinstance(classifier, Randomised) or callable(as_function(classifier))):
        raise InputError(f"for_textattack needs a classifier, not {type(classifier).__name__}.")
    try:
        from textattack.models.wrappers import ModelWrapper
    except ModuleNotFoundError as error:
        if error.name != "textattack":
            raise
        raise InputError("for_textattack needs TextAttack: pip install textattack") from None
    draws = np.random.default_rng(rng)

    class Wrapper(ModelWrapper):
        def __init__(self) -> None:
            self.model = classifier

        def __call__(self, text_input_list: Sequence[str]) -> Scores:
            require_texts(text_input_list)
            if isinstance(classifier, Randomised):
                return np.array([classifier.answer(text, rng=draws)[1] for text in text_input_list])
            return scores(classifier, list(text_input_list))

    return Wrapper()
