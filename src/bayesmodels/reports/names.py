"""What the names of columns and levels suggest about their meaning.

These guesses choose only what a report leads with, and it says what it assumed. No estimate rests on them.
"""

import re
from collections.abc import Iterable


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


TREATMENTS = _vocabulary(
    "treatment treat treated trt tx rx arm variant variation version condition intervention drug "
    "dose dosage diet therapy supplement supp fertilizer fertiliser feed spray group program "
    "programme policy"
)
TIMES = _vocabulary(
    "time date year yr quarter month week day hour period visit wave session occasion season post "
    "after phase"
)
LATER = _vocabulary("post after end final follow followup")
TRAITS = _vocabulary(
    "sex gender male female age race ethnicity species region state country city site centre "
    "center location block rep replicate batch plot row col column subject id litter"
)
"""Things that rows have, or are blocked by, and that nobody assigns to see what they do."""
KINDS_OF_PEOPLE = _vocabulary(
    "male female man men woman women boy girl black white asian hispanic latino caucasian"
)
"""Labels of sex and of race. Groups with two such labels are taken for kinds of people, and not for
the arms of an experiment."""
TRIAL_CONTROLS = _vocabulary("control ctrl cont placebo sham untreated")
CONTROLS = TRIAL_CONTROLS | _vocabulary(
    "baseline current standard usual original existing old default none no false"
)
HARMS = _vocabulary(
    "stroke attack disease illness sick "
    "death dead died die mortality killed churn churned cancelled canceled bounce bounced error "
    "defect defective fail failed failure fault crash accident injury complaint infection "
    "infected relapse relapsed recurrence seizure pain symptom complication adverse readmission "
    "readmitted dropout defaulted fraud cost latency delay wait waiting damage arrest"
)
NEGATIONS = _vocabulary("no n false 0 none not absent")


def suggests(name: object, vocabulary: frozenset[str]) -> bool:
    """Say whether any word of a name, such as `treatmentArm` or `n_deaths`, is in the vocabulary."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", str(name))]
    return any(word in vocabulary or word.removesuffix("s") in vocabulary for word in words)


def are_traits(name: object, levels: Iterable[object]) -> bool:
    """Guess whether groups are something that rows have, so that nobody could choose among them."""
    return suggests(name, TRAITS) or sum(suggests(level, KINDS_OF_PEOPLE) for level in levels) > 1


def is_unwanted(response: str, success: object = None) -> bool:
    """Guess whether less of a response is better. `success` is the label that is counted, if any."""
    if success is None:
        return suggests(response, HARMS)
    is_negated = suggests(success, NEGATIONS)
    return (suggests(success, HARMS) or suggests(response, HARMS)) != is_negated
