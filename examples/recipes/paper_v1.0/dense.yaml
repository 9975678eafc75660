# The paper's dense fine-tuning: ListNet on lists of 30 options. Only v1.0 has the labels.
# The number of epochs is this package's choice.
# A step has 32 lists of 30 sequences, so it is accumulated.
stage: dense
model: runs/paper_v1.0/discriminative
dialogs: data/visdial_1.0_train.json
dense: data/visdial_1.0_train_dense_sample.json
regions: data/train.h5
output_dir: runs/paper_v1.0/dense
dense_loss: listnet
dense_temperature: 1.0
num_dense_options: 30
num_train_epochs: 5
learning_rate: 3.0e-5
warmup_steps: 0.1
lr_scheduler_type: linear
per_device_train_batch_size: 2
gradient_accumulation_steps: 16
save_strategy: epoch
