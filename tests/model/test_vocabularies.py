"""Cased and multilingual BERTs. Like bert-base-multilingual-cased, this one keeps capitals and accents."""

import unicodedata

import pytest
from transformers import BertTokenizer, pipeline

from vdbert_hf import VDBertProcessor

from .. import tiny

WORDS = ["Sí", "sí", "está", "dormido", "no", "¿", "?", "\uff1f", *"猫在睡觉吗是的不"]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
DIALOGS = [{"dialog": [["¿Está dormido?", "sí está"]]}, {"dialog": [["猫在睡觉吗\uff1f", "是的"]]}]


@pytest.fixture(scope="module")
def multilingual(tmp_path_factory):
    folder = tiny.write_bert(tmp_path_factory.mktemp("multilingual"), TOKENS)
    BertTokenizer(vocab={token: i for i, token in enumerate(TOKENS)}, do_lower_case=False).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(("lower_case", "expected"), [(True, "sí"), (False, "Sí")])
def test_accents_stay_and_capitals_stay_if_asked(multilingual, form, lower_case, expected):
    processor = VDBertProcessor.from_bert(multilingual, lower_case=lower_case)
    inputs = processor("猫\uff1f", options=[unicodedata.normalize(form, "Sí")])
    tokens = processor.tokenizer.convert_ids_to_tokens([*inputs["input_ids"][0], *inputs["option_ids"][0, 0]])
    assert tokens == ["[CLS]", "[SEP]", "猫", "\uff1f", "[PRED]", expected, "[SEP]"]


def test_spanish_and_chinese_dialogs_are_learnt_and_written_back(vdbert, multilingual, tmp_path):
    files = ["--model", multilingual, "--dialogs", tiny.write_lines(tmp_path / "d", DIALOGS), "--output_dir", tmp_path]
    vdbert("train", "--stage=joint", "--no_image", "--max_steps=100", "--learning_rate=5e-3", *files)
    pipe = pipeline("visual-dialog", model=str(tmp_path))
    for [(question, answer)] in (dialog["dialog"] for dialog in DIALOGS):
        assert pipe(question=question)[0]["answer"] == answer
        assert pipe(question=question, candidates=["sí está", "是的"])[0]["answer"] == answer
