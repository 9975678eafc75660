import random

from hypothesis import given
from hypothesis import strategies as st

from vdbert_hf.data.mining import OptionMiner


def test_options_are_the_true_answer_then_similar_popular_and_random_ones():
    pairs = [(f"{topic} question {n}", f"{topic} {n}") for topic in ("aa", "bb", "cc", "dd") for n in range(500)]
    pairs += [("zz", f"popular {n}") for n in range(30) for _ in range(3)]
    random.Random(0).shuffle(pairs)
    miner = OptionMiner(*zip(*pairs, strict=True))
    index = pairs.index(("bb question 250", "bb 250"))
    options, gt_index = miner.mine(index)
    kinds = [option.split()[0] for option in options]
    assert (len(set(options)), options[gt_index], kinds.count("popular")) == (100, "bb 250", 30)
    assert 51 <= kinds.count("bb") < 70
    assert miner.mine(index) == (options, gt_index) != miner.mine(index, random.Random(-1))
    assert len({miner.mine(index)[1] for index in range(200)}) > 60, "the true answer's place gives nothing away"


@given(st.lists(st.tuples(st.text("ab ", max_size=4), st.text("xyzXY", min_size=1, max_size=3)), min_size=1))
def test_a_small_pool_gives_each_distinct_answer_once(pairs):
    miner = OptionMiner(*zip(*pairs, strict=True))
    options, gt_index = miner.mine(len(pairs) - 1)
    assert options[gt_index] == pairs[-1][1]
    assert sorted(option.lower() for option in options) == sorted({answer.lower() for _, answer in pairs})
