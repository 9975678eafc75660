# A small model that ranks and writes answers about photos, in minutes on a CPU. It needs --dialogs and --output_dir,
# and --images unless the dialogs name their photos. On a CPU without bfloat16 instructions, add --bf16 false.
stage: joint
model: sentence-transformers/all-MiniLM-L6-v2
ranking_attention: seq2seq
history: last
num_wrong_options: 3
max_steps: 400
per_device_train_batch_size: 16
learning_rate: 3.0e-4
dropout: 0
bf16: true
use_cpu: true
logging_steps: 100
save_total_limit: 1
