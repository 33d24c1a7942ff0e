"""Starts two Ray nodes whose workers cannot see a folder, then runs commands on them from outside.

Usage, as root of a new network namespace: two_nodes.py HIDDEN_FOLDER JSON_LIST_OF_COMMANDS

A command that starts with a .py file is a script, which gets the same last arguments and prints JSON too.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys

from rlmodel_studio.jobs import embedded

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def serve(hidden):
    """In a mount namespace of its own. It prints the address, and ends when its input does."""
    subprocess.run(["mount", "-t", "tmpfs", "none", hidden], check=True)
    embedded.silence_api_server()
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    node = {"num_cpus": 1, "resources": {"TPU": 0}, "object_store_memory": 100 * 2**20, "node_ip_address": "127.0.0.1"}
    cluster.add_node(**node, include_dashboard=False)
    cluster.add_node(**node)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1", logging_level="ERROR")
    seen = ray.get(ray.remote(lambda: os.listdir(hidden)).remote())
    print(json.dumps({"address": cluster.address, "nodes": len(ray.nodes()), "workers see": seen}), flush=True)
    sys.stdin.read()
    ray.shutdown()
    cluster.shutdown()


def main(hidden, commands):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", _UP))
    embedded.prepare_environment()
    os.environ["RAY_TMPDIR"] = str(folder := embedded.make_temp_folder())
    command = ["unshare", "--mount", sys.executable, __file__, hidden]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        facts = json.loads(next(line for line in cluster.stdout if line.startswith("{")))
        results = []
        for words in commands:
            program = [sys.executable] if words[0].endswith(".py") else [sys.executable, "-m", "rlmodel_studio"]
            results.append(subprocess.check_output([*program, *words, "--address", facts["address"], "--json"]))
    shutil.rmtree(folder, ignore_errors=True)
    print(json.dumps(facts | {"results": [json.loads(result) for result in results]}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2])) if sys.argv[2:] else serve(sys.argv[1])
