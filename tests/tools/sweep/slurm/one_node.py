"""A real Slurm of one node, on loopback and in a temporary folder. Its daemons end with the test that started them."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support import wait_for

# A requeued job waits for cred_expire and then for the scheduler's next round, which by default take up to 3 minutes.
CONFIG = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=30
SchedulerParameters=sched_interval=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
NodeName={host} NodeAddr=127.0.0.1 {resources}
PartitionName=main Nodes={host} Default=YES State=UP
PartitionName=urgent Nodes={host} PriorityTier=2 State=UP
"""
SMALL_NODE = "CPUs=2 RealMemory=4000"
# Slurm takes a node at its word, and any device for a GPU.
LARGE_NODE = """CPUs=32 RealMemory=64000 Gres=gpu:big:2,gpu:small:2
SlurmdParameters=config_overrides
GresTypes=gpu"""
GPUS = "Name=gpu Type=big File={folder}/gpu[0-1]\nName=gpu Type=small File={folder}/gpu[2-3]\n"
ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[2]}
AccountingStoragePass={folder}/munge.sock
"""
DATABASE = """\
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
SlurmUser=root
PidFile={folder}/dbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
TrackWCKey=yes
"""


def slurm(*command):
    """What one of Slurm's commands prints, which is nothing if it fails."""
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def queue_is_empty():
    return not slurm("squeue", "-h")


def free_ports(count):
    """Each test has a Slurm of its own, beside any other."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def start_daemon(stack, *command):
    daemon = stack.enter_context(subprocess.Popen(command))
    stack.callback(daemon.terminate)


def start_munge(stack, folder):
    subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    start_daemon(stack, "munged", "-F", f"--socket={folder}/munge.sock", *files)
    wait_for(Path(folder, "munge.sock").exists, 10)


def start_accounting(stack, folder, port, monkeypatch):
    """Slurm keeps its limits on submitted jobs in a database."""
    assert shutil.which("slurmdbd"), "needs Debian's slurmdbd"
    assert shutil.which("mariadbd"), "needs Debian's mariadb-server"
    options = ["--no-defaults", "--user=root", f"--datadir={folder}/database"]
    subprocess.run(["mariadb-install-db", *options], check=True, capture_output=True)
    start_daemon(stack, "mariadbd", *options, "--skip-networking", f"--socket={folder}/database.sock")
    wait_for(Path(folder, "database.sock").exists, 60)

    monkeypatch.setenv("MYSQL_UNIX_PORT", f"{folder}/database.sock")
    Path(folder, "slurmdbd.conf").write_text(DATABASE.format(folder=folder, port=port))
    Path(folder, "slurmdbd.conf").chmod(0o600)
    start_daemon(stack, "slurmdbd", "-D")
    wait_for(lambda: slurm("sacctmgr", "-n", "show", "qos"), 60)
    slurm("sacctmgr", "-i", "add", "cluster", "local")


def add_dummy_gpus(folder):
    Path(folder, "gres.conf").write_text(GPUS.format(folder=folder))
    for index in range(4):
        Path(folder, f"gpu{index}").symlink_to(os.devnull)


@contextlib.contextmanager
def running_cluster(monkeypatch, accounting, resources=SMALL_NODE, settings=""):
    assert shutil.which("slurmctld"), "needs Debian's slurm-wlm and munge"
    assert os.geteuid() == 0, "needs root"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.chmod(folder, 0o755)
        template = CONFIG + ACCOUNTING if accounting else CONFIG
        host = socket.gethostname().split(".")[0]
        ports = free_ports(3)
        config = template.format(host=host, folder=folder, resources=resources, ports=ports)
        Path(folder, "slurm.conf").write_text(config + settings)
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        if resources == LARGE_NODE:
            add_dummy_gpus(folder)

        start_munge(stack, folder)
        if accounting:
            start_accounting(stack, folder, ports[2], monkeypatch)
        start_daemon(stack, "slurmctld", "-D")
        start_daemon(stack, "slurmd", "-D")
        stack.callback(wait_for, queue_is_empty)
        stack.callback(slurm, "scancel", "--me")
        wait_for(lambda: slurm("sinfo", "-h", "-o", "%t") == "idle", 60)
        yield
