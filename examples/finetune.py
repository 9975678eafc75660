"""Train a ranker from a BERT. It reads the pictures that the dialogs name, and is text-only if they name none.

accelerate launch examples/finetune.py google-bert/bert-base-uncased train.jsonl val.jsonl runs/ranker
"""

import sys

from vdbert_hf import VDBertForVisualDialog, VDBertProcessor, VDBertTrainer, VDBertTrainingArguments, load_visdial

bert, train, val, output_dir = sys.argv[1:]
trainer = VDBertTrainer(
    VDBertForVisualDialog.from_bert(bert, ranking_attention="seq2seq"),
    VDBertTrainingArguments(output_dir, stage="discriminative", num_train_epochs=1),
    processing_class=VDBertProcessor.from_bert(bert),
    train_dataset=load_visdial(train),
    eval_dataset=load_visdial(val),
)
trainer.train()
trainer.save_model()
print(trainer.evaluate())
