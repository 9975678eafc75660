# The fast chain, second step: ListNet over all 100 options, with the true-answer loss to keep the MRR.
stage: dense
model: runs/fast_gpu/joint
dialogs: data/visdial_1.0_train.json
dense: data/visdial_1.0_train_dense_sample.json
regions: data/train.h5
output_dir: runs/fast_gpu/dense
dense_loss: listnet
true_answer_weight: 0.5
num_train_epochs: 3
learning_rate: 3.0e-5
per_device_train_batch_size: 16
bf16: true
save_strategy: epoch
