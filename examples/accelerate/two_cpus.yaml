# Two CPU processes; give vdbert --use_cpu.
# MULTI_GPU only picks torch's launcher here. With MULTI_CPU, accelerate expects MPI and starts one process.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
