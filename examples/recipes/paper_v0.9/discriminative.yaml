# The paper's ranker on VisDial v0.9: NSP on one right and one wrong option a round.
# The number of epochs is this package's choice.
stage: discriminative
model: runs/paper_v0.9/pretrain
dialogs: data/visdial_0.9_train.json
regions: data/train.h5
output_dir: runs/paper_v0.9/discriminative
num_wrong_options: 1
num_train_epochs: 10
learning_rate: 3.0e-5
warmup_steps: 0.1
lr_scheduler_type: linear
per_device_train_batch_size: 32
save_steps: 5000
save_total_limit: 2
dataloader_num_workers: 4
