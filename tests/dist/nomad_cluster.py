# SPDX-License-Identifier: Apache-2.0
"""Runs examples/vmm.nomad.hcl on a server and two clients, and prints what happened as JSON.

test_nomad.py starts this in namespaces of its own, where loopback is the only network.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

JOB = Path(__file__).resolve().parents[2] / "examples/vmm.nomad.hcl"
PATIENCE = 180
AGENTS = []

# Left to itself, an agent looks for a cloud, Consul, Vault, Docker and updates.
CONFIG = """
name = "{name}"
data_dir = "{directory}/{name}"
bind_addr = "127.0.0.1"
disable_update_check = true
log_level = "WARN"
advertise {{
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}}
ports {{ http = {port} }}
consul {{
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
server {{
  enabled = {is_server}
  bootstrap_expect = 1
}}
client {{
  enabled = true
  servers = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = 4000
  gc_disk_usage_threshold = 100
  gc_inode_usage_threshold = 100
  options = {{
    "driver.allowlist" = "raw_exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }}
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
"""


def get(path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open("http://127.0.0.1:4646/v1/" + path, timeout=PATIENCE) as reply:
        return json.load(reply)


def wait_until(what, condition):
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if result := condition():
                return result
        except OSError:
            pass
        assert all(agent.poll() is None for agent in AGENTS), "an agent has ended"
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


def nomad(*arguments):
    return subprocess.check_output(["nomad", *arguments], text=True, stdin=subprocess.DEVNULL,
                                   timeout=PATIENCE)


def start_agent(name, port, is_server):
    Path(f"{name}.hcl").write_text(CONFIG.format(name=name, directory=Path.cwd(), port=port,
                                                 is_server=json.dumps(is_server)))
    AGENTS.append(subprocess.Popen(["nomad", "agent", "-config", f"{name}.hcl"], stdout=sys.stderr))


def allocations():
    return get("job/vmm/allocations")


def home(allocation):
    return Path.cwd() / allocation["NodeName"] / "alloc" / allocation["ID"]


def console(allocation):
    return (home(allocation) / "alloc/logs/vmm.stdout.0").read_text()


def process_of(allocation):
    """Raises OSError if another process ends meanwhile."""
    return next(int(path.name) for path in Path("/proc").glob("[0-9]*")
                if (path / "comm").read_text() == "vmm\n"
                and (path / "cwd").resolve() == home(allocation) / "vmm")


def outcome(allocation):
    state = allocation["TaskStates"]["vmm"]
    return {"node": allocation["NodeName"], "status": allocation["ClientStatus"],
            "restarts": state["Restarts"], "console": console(allocation),
            "exits": [event["ExitCode"] for event in state["Events"]
                      if event["Type"] == "Terminated"],
            "end": json.loads((home(allocation) / "vmm/stats").read_text())["stop_reason"],
            "socket left": (home(allocation) / "vmm/api.sock").exists()}


def main(kernel):
    assert [name for _, name in socket.if_nameindex() if name.startswith("e")] == []
    start_agent("one", 4646, True)
    wait_until("a leader", lambda: get("status/leader"))
    start_agent("two", 5646, False)
    wait_until("two clients", lambda: [node["Status"] for node in get("nodes")] == ["ready"] * 2)

    nomad("job", "run", "-detach", "-var", f"kernel={kernel}", "-var", "memory=32",
          "-var", 'options=["--pebs=model", "--stats=stats"]', JOB)
    wait_until("two guests", lambda: [console(each) for each in allocations()] == ["up\n"] * 2)
    victim, other = allocations()
    wait_until("Nomad to see them", lambda: {each["ClientStatus"] for each in allocations()}
               == {"running"})
    pins = nomad("alloc", "exec", "-i=false", other["ID"], "vmm", "pins", "--api-sock", "api.sock")

    os.kill(wait_until("its process", lambda: process_of(victim)), signal.SIGKILL)
    wait_until("a restart", lambda: console(victim) == "up\n" * 2)
    nomad("job", "stop", "-detach", "vmm")
    wait_until("the end", lambda: all(each["TaskStates"]["vmm"]["State"] == "dead"
                                      for each in allocations()))
    wait_until("the logs", lambda: all(console(each).endswith("down\n") for each in allocations()))
    outcomes = {each["ID"]: outcome(each) for each in allocations()}
    json.dump({"victim": outcomes.pop(victim["ID"]), "other": outcomes.pop(other["ID"]),
               "more": outcomes, "pins": pins}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
