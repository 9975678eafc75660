"""Starting real processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start(processes, module, *arguments, fails=False):
    command = [sys.executable]
    if processes == 2:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        config = ROOT / "examples/accelerate/two_cpus.yaml"
        command += ["-m", "accelerate.commands.launch", "--config_file", config, "--main_process_port", port]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    words = [str(word) for word in (*command, "-m", module, *arguments)]
    result = subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
    assert bool(result.returncode) == fails, result.stderr[-4000:]
    return result.stderr if fails else result.stdout
