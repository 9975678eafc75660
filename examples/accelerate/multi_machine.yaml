# Two machines of four GPUs, with the output folder on a disk that they share. On each, add
#   --machine_rank RANK --main_process_ip ADDRESS_OF_RANK_0
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8
main_process_port: 29500
rdzv_backend: static
same_network: true
