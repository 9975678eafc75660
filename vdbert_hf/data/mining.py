"""Wrong options for dialogs that come without any."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .parsing import normal_form

OPTIONS, SIMILAR, POPULAR = 100, 50, 30
# How far to look for distinct answers among similar questions, which keeps the cost of a round constant.
_REACH = 150


class OptionMiner:
    """Makes options as VisDial's were made: the true answer, 50 answers to similar questions, 30 popular answers and
    random ones, all distinct. A small pool gives fewer.

    VisDial compares questions by word vectors that stress their first three words. Here similar questions are
    neighbours in alphabetical order, which needs no weights and one sort.

    >>> miner = OptionMiner(["is it red", "is it big", "how many"], ["yes", "Yes", "2"])
    >>> sorted(miner.mine(1)[0])
    ['2', 'Yes']
    """

    def __init__(self, questions: Sequence[str], answers: Sequence[str]) -> None:
        self._answers = answers
        ids: dict[str, int] = {}
        self._answer_ids = np.array([ids.setdefault(normal_form(answer), len(ids)) for answer in answers])
        self._texts = [answers[index] for index in np.unique(self._answer_ids, return_index=True)[1]]
        self._popular = [answer for answer, _ in Counter(self._answer_ids.tolist()).most_common(POPULAR)]

        rng = random.Random(0)  # Equal questions stand in random order, so that each has its own neighbours.
        keys = [(normal_form(question), rng.random()) for question in questions]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        is_rare = ~np.isin(self._answer_ids[order], self._popular)
        self._by_question = self._answer_ids[order][is_rare]
        self._places = is_rare.cumsum()[order.argsort()]

    def mine(self, index: int, rng: random.Random | None = None) -> tuple[list[str], int]:
        """The options of round `index` and the true answer's place. Without `rng` they are the same every time."""
        rng = rng or random.Random(index)
        true = int(self._answer_ids[index])
        chosen = dict.fromkeys([true, *self._popular])
        place = self._places[index]
        before = self._by_question[max(place - _REACH, 0) : place][::-1].tolist()
        after = self._by_question[place : place + _REACH].tolist()
        wanted = len(chosen) + SIMILAR
        for distance in range(max(len(before), len(after))):
            for neighbour in before[distance : distance + 1] + after[distance : distance + 1]:
                if len(chosen) < wanted:
                    chosen[neighbour] = None
            if len(chosen) == wanted:
                break
        while len(chosen) < min(OPTIONS, len(self._texts)):
            chosen[int(rng.random() * len(self._texts))] = None

        shuffled = sorted(chosen, key=lambda _: rng.random())
        options = [self._answers[index] if answer == true else self._texts[answer] for answer in shuffled]
        return options, shuffled.index(true)
