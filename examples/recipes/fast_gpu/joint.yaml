# The fast chain for one GPU, first step: seq2seq ranking among 16 options, and generation, from BERT-base.
# These settings have not been tuned or timed on a GPU.
stage: joint
model: google-bert/bert-base-uncased
dialogs: data/visdial_1.0_train.json
regions: data/train.h5
output_dir: runs/fast_gpu/joint
ranking_attention: seq2seq
num_wrong_options: 15
num_train_epochs: 3
learning_rate: 5.0e-5
per_device_train_batch_size: 64
bf16: true
save_steps: 5000
save_total_limit: 2
dataloader_num_workers: 4
