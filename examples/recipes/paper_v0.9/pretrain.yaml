# The paper's first stage on VisDial v0.9: MLM and NSP, from BERT-base.
# The paper's batch is 32 rounds in all, so divide per_device_train_batch_size by the number of devices.
stage: pretrain
model: google-bert/bert-base-cased
dialogs: data/visdial_0.9_train.json
regions: data/train.h5
output_dir: runs/paper_v0.9/pretrain
ranking_attention: bidirectional
max_context_length: 239
mlm_probability: 0.15
num_wrong_options: 1
num_train_epochs: 30
learning_rate: 3.0e-5
warmup_steps: 0.1
lr_scheduler_type: linear
per_device_train_batch_size: 32
save_steps: 5000
save_total_limit: 2
dataloader_num_workers: 4
