"""A rank waits for a busy one however long that takes, and not for a silent one."""

import os
import socket
import subprocess
import sys

import pytest

SCRIPT = """
import os, pathlib, signal, sys, time, torch
from datetime import timedelta
from myna import ranks

ranks._PATIENCE, ranks._SECONDS_PER_BEAT = timedelta(seconds=2), 0.02
rank, folder = os.environ["RANK"], pathlib.Path(sys.argv[1])
(folder / rank).touch()
while len(list(folder.iterdir())) < 2:  # Importing torch may outlast so short a patience.
    time.sleep(0.01)

with ranks.joined("cpu"):  # Leaving must not hang, whether or not a beat is under way.
    time.sleep(0.1 * int(rank))
os.environ["MASTER_PORT"] = sys.argv[2]
with ranks.joined("cpu"):
    time.sleep(3 * int(rank))
    print(ranks.collect([rank]), flush=True)
    if rank == "1":
        os.kill(os.getpid(), signal.SIGSTOP)
    ranks.by_first(lambda: None)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface, and stops a process")
def test_busy_is_not_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, next_port = (str(server.getsockname()[1]) for server in (one, other))
    job = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    command, pipes = (
        [sys.executable, "-c", SCRIPT, tmp_path, next_port],
        dict.fromkeys(("stdout", "stderr"), subprocess.PIPE),
    )
    first, second = (subprocess.Popen(command, env=job | {"RANK": rank}, text=True, **pipes) for rank in "01")
    try:
        out, err = first.communicate(timeout=200)
    finally:
        for process in (first, second):
            process.kill()
            process.communicate()
    assert out.strip() == "['0', '1']", err
    assert "has stopped or is out of reach" in err
