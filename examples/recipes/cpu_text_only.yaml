# A text-only ranker in under 45 minutes on two cores. It needs only --dialogs and --output_dir.
# On a CPU without bfloat16 instructions, add --bf16 false.
stage: discriminative
model: sentence-transformers/all-MiniLM-L6-v2
no_image: true
ranking_attention: seq2seq
# Short contexts and few wrong options buy more rounds, which were worth more in short trials.
max_context_length: 64
num_wrong_options: 7
max_steps: 5000
per_device_train_batch_size: 32
learning_rate: 2.0e-4
warmup_steps: 0.05
dropout: 0
bf16: true
use_cpu: true
logging_steps: 100
save_total_limit: 1
