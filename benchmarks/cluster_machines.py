"""Machines made of Linux namespaces, on a network of their own with no route out."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep

import psutil

from turnledger.journal.embedded_server import IN_USER_NAMESPACE, postgres_bin

SWITCH = "192.0.2.1"
BOOT = """
hostname {name}
mount --bind {home} /mnt
for file in passwd hosts resolv.conf; do mount --bind /mnt/$file /etc/$file; done
for folder in /tmp /dev/shm; do mount -t tmpfs tmpfs $folder; done
/usr/sbin/sshd -D -e -f /mnt/sshd_config &
wait"""
SSHD = """HostKey /mnt/host_key
AuthorizedKeysFile /mnt/authorized_keys
StrictModes no
PasswordAuthentication no
PidFile none
"""


def sh(script: str) -> None:
    subprocess.run(["bash", "-ec", script], check=True)


def isolate() -> None:
    """Runs this program again as the first process of new namespaces. Nothing in them outlives it."""
    if sys.argv[-1] != "--isolated":
        unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--ipc"]
        # The shell collects the orphans that a first process inherits.
        first = ["bash", "-c", '"$@"; exit', "first"]
        os.execvp("unshare", [*unshare, *first, sys.executable, *sys.argv, "--isolated"])
    if os.getppid() != 1 or [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup]:
        sys.exit("This is not a namespace of its own, and `ray stop` would end other programs.")
    sys.argv.pop()


class Network:
    """A switch that forwards nothing and answers no name, but counts what was meant for the outside."""

    def __init__(self) -> None:
        sh(f"""
            mount -t tmpfs tmpfs /run && mkdir /run/sshd
            ip link set lo up
            ip link add switch address 02:00:00:00:00:01 type bridge
            ip address add {SWITCH}/24 dev switch && ip link set switch up
            echo 0 > /proc/sys/net/ipv4/ip_forward""")
        self._names = socket.socket(type=socket.SOCK_DGRAM)
        self._names.bind((SWITCH, 53))
        self._names.setblocking(False)

    def packets_for_elsewhere(self) -> int:
        names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
        return int(values[names.index("InAddrErrors")])

    def names_asked(self) -> list[str]:
        asked = set()
        with suppress(BlockingIOError):
            while query := self._names.recv(512):
                name = query[13:].partition(b"\0")[0]
                asked.add("".join(chr(byte) if byte > 32 else "." for byte in name))
        return sorted(asked)


class Machine:
    """sshd with its own processes, network, home and /tmp. Only the home outlasts a power cut."""

    def __init__(self, name: str, addresses: dict[str, str], folder: Path, key: Path) -> None:
        self.name, self.address, self.home, self._key = name, addresses[name], folder / name, key
        self.home.mkdir()
        python = Path(sys.executable).resolve().parent
        for file, text in {
            "passwd": "root:*:0:0::/mnt:/bin/bash\nsshd:*:100:65534::/run/sshd:/usr/sbin/nologin\n",
            "hosts": "127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in addresses.items()),
            "resolv.conf": f"nameserver {SWITCH}\noptions timeout:1 attempts:1\n",
            "sshd_config": SSHD,
            "authorized_keys": key.with_suffix(".pub").read_text(),
            ".bash_profile": f"export PATH={python}:$PATH PIP_CONFIG_FILE=/dev/null\n",
            ".bashrc": "",
        }.items():
            (self.home / file).write_text(text)
        make_key(self.home / "host_key")

    def power_on(self) -> None:
        name, hardware = self.name, f"02:00:00:00:01:{self.address[-2:]}"
        sh(f"""
            ip netns add {name}
            ip link add {name} type veth peer name eth0 address {hardware} netns {name}
            ip link set {name} master switch up
            ip -n {name} address add {self.address}/24 dev eth0
            ip -n {name} link set lo up && ip -n {name} link set eth0 up
            ip -n {name} route add default via {SWITCH}""")
        own = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--ipc"]
        boot = ["nsenter", f"--net=/run/netns/{name}", *own, "bash", "-ec"]
        with (self.home / "sshd.log").open("a") as log:
            self._power = subprocess.Popen([*boot, BOOT.format(name=name, home=self.home)], stderr=log)
        deadline = monotonic() + 30
        while subprocess.run(self.ssh("true"), capture_output=True).returncode:
            if monotonic() > deadline:
                raise TimeoutError(f"{name} did not boot: {(self.home / 'sshd.log').read_text()}")
            sleep(0.2)

    def power_off(self) -> None:
        sh(f"ip link delete {self.name}")
        self._power.kill()
        self._power.wait()
        sh(f"ip netns delete {self.name}")

    def plug(self, connected: bool) -> None:
        """Unplugged, it runs on, and packets to it vanish with no refusal."""
        sh(f"ip link set {self.name} {'master switch' if connected else 'nomaster'}")

    def ssh(self, command: str) -> list[str]:
        trust = [
            "-o",
            "StrictHostKeyChecking=no",
            "-o",
            "UserKnownHostsFile=/dev/null",
            "-o",
            "LogLevel=ERROR",
        ]
        return ["ssh", "-n", "-F", "none", *trust, "-i", str(self._key), f"root@{self.address}", command]


def make_key(path: Path) -> None:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


def start_postgres(folder: Path) -> str:
    """On the switch, over TCP, with a password."""
    data, password = folder / "postgres", secrets.token_hex(16)
    (folder / "password").write_text(password)
    options = [
        "--username=postgres",
        f"--pwfile={folder}/password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
    ]
    initdb = [*IN_USER_NAMESPACE, str(postgres_bin("initdb")), "--locale=C", *options, str(data)]
    subprocess.run(initdb, check=True, capture_output=True)
    (data / "pg_hba.conf").write_text(f"host all all {SWITCH}/24 scram-sha-256\n")
    pg_ctl = [*IN_USER_NAMESPACE, str(postgres_bin("pg_ctl")), "start", "-D", str(data), "-l", f"{data}.log"]
    subprocess.run([*pg_ctl, "-o", f"-h {SWITCH} -k ''"], check=True, capture_output=True)
    return f"postgresql://postgres:{password}@{SWITCH}/postgres"
