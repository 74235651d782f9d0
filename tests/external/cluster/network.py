"""Hosts made of namespaces, on a private network that has delay and no route out."""

import os
import subprocess
from contextlib import ExitStack

import psutil

from support.harness import eventually

DELAY_MS = 5


class Host:
    """Has its own network, processes, /run and name, which is its address."""

    def __init__(self, stack, address, folder):
        self.address, self.env = address, {"PATH": os.environ["PATH"]}
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        boot = (
            f"mount -t tmpfs run /run && mount --bind {folder}/nsswitch.conf /etc/nsswitch.conf && "
            f"hostname {address} && ip link set lo up && echo up && read _"
        )
        isolated = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        self._init = subprocess.Popen(
            [*isolated, "sh", "-c", boot], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        stack.enter_context(self._init)
        assert self._init.stdout.readline() == b"up\n"
        [self.first_process] = psutil.Process(self._init.pid).children()

    def start(self, script, **options):
        entered = ["nsenter", "--target", str(self.first_process.pid), "--all"]
        return subprocess.Popen([*entered, "bash", "-ec", script], env=self.env, **options)

    def run(self, script):
        with self.start(script, stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
        assert process.returncode == 0, output
        return output

    def pull_the_plug(self):
        self.first_process.kill()

    def attempts_to_leave(self):
        """Count the packets and connections that were meant for somewhere off this network."""
        names, counts = (line.split() for line in self.run("grep ^Ip: /proc/net/snmp").splitlines())
        return int(counts[names.index("OutNoRoutes")])


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.hosts = folder, []
        self._switch = Host(self, "switch", folder)
        self._switch.run("ip link add lan up type bridge")

    def add_host(self):
        n = len(self.hosts) + 1
        host = Host(self, f"10.99.0.{n}", self._folder)
        self.hosts.append(host)
        # The host's link reaches the LAN through two taps, with a wire that delays between them.
        self._switch.run(f"""
            ip link add near{n} up type bridge
            ip link add link{n} type veth peer name eth0
            ip link set link{n} master near{n} up
            for tap in in{n} out{n}; do ip tuntap add $tap mode tap; ip link set $tap up; done
            ip link set in{n} master near{n}
            ip link set out{n} master lan
            exec </dev/null >/run/wire{n}.log 2>&1
            vde_switch --daemon --hub --tap in{n} --sock /run/wire{n}
            setsid -f sh -c 'sleep infinity | wirefilter -v /run/wire{n}:tap://out{n} -d {DELAY_MS}'
        """)
        switch = ["nsenter", "--target", str(self._switch.first_process.pid), "--net"]
        move = ["ip", "link", "set", "eth0", "netns", str(host.first_process.pid)]
        subprocess.run([*switch, *move], check=True)
        host.run(f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
        eventually(lambda: "LOWER_UP" in self._switch.run(f"ip link show out{n}"))
        return host
