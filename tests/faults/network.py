"""A private network of namespaces, and small disks, where root allows them."""

import os
import subprocess
import uuid


def _succeeds(*command):
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Namespaces:
    """One for each machine, joined by a bridge in the first's. The host's own network is not touched."""

    def __init__(self, machines, *, foremost=False):
        """With `foremost`, their programs get the cores before other tests' do, so that speeds are true."""
        self._nice = ("nice", "-n", "-20") if foremost else ()
        tag = uuid.uuid4().hex[:8]
        self._names = {machine: f"seatrial-{tag}-{machine}" for machine in machines}
        self._hub = machines[0]
        self.real = os.geteuid() == 0 and _succeeds("ip", "netns", "add", self._names[self._hub])
        if self.real:
            try:
                self._build()
            except subprocess.CalledProcessError:
                self.close()
                self.real = False

    def prefix(self, machine):
        return ("ip", "netns", "exec", self._names[machine], *self._nice) if self.real else ()

    def address(self, machine):
        return f"10.77.0.{list(self._names).index(machine) + 1}" if self.real else "127.0.0.1"

    def cut(self, machine):
        """Its packets vanish, and neither side is told."""
        self._ip(self._hub, "link", "set", f"to-{machine}", "nomaster")

    def mend(self, machine):
        self._ip(self._hub, "link", "set", f"to-{machine}", "master", "hub")

    def limit(self, machine, mbit_s):
        """Both ways, as a cable would."""
        for place, interface in ((machine, "eth0"), (self._hub, f"to-{machine}")):
            bucket = ("tbf", "rate", f"{mbit_s}mbit", "burst", "32kb", "latency", "200ms")
            command = ("tc", "-n", self._names[place], "qdisc", "replace", "dev", interface, "root", *bucket)
            subprocess.run(command, check=True, capture_output=True)

    def close(self):
        for name in self._names.values() if self.real else ():
            _succeeds("ip", "netns", "delete", name)

    def _build(self):
        self._ip(self._hub, "link", "add", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
        for number, (machine, name) in enumerate(self._names.items(), 1):
            interface = "hub" if machine == self._hub else "eth0"
            if machine != self._hub:
                subprocess.run(["ip", "netns", "add", name], check=True)
                self._ip(
                    self._hub, "link", "add", f"to-{machine}", "type", "veth", "peer", "eth0", "netns", name
                )
                self._ip(self._hub, "link", "set", f"to-{machine}", "master", "hub", "up")
            self._ip(machine, "address", "add", f"10.77.0.{number}/24", "dev", interface)
            for each in (interface, "lo"):
                self._ip(machine, "link", "set", each, "up")

    def _ip(self, machine, *arguments):
        subprocess.run(["ip", "-n", self._names[machine], *arguments], check=True, capture_output=True)


class FreezingDisk:
    """While it is frozen, whoever writes to it is stuck in the kernel, and cannot be killed."""

    def __init__(self, folder):
        self.folder, self._image = folder, folder.with_suffix(".img")
        folder.mkdir(parents=True)
        with self._image.open("xb") as image:
            image.truncate(96 << 20)
        self.real = (
            os.geteuid() == 0
            and _succeeds("mkfs.ext4", "-q", self._image)
            and _succeeds("mount", "-o", "loop", self._image, folder)
        )
        self._thawer = None

    def freeze(self):
        assert self.real and self.folder.is_mount(), "only a disk of our own is frozen"
        # It thaws the disk when its input closes, so also if the test is killed.
        command = ("sh", "-c", 'read _; fsfreeze --unfreeze "$0"', self.folder)
        self._thawer = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        subprocess.run(["fsfreeze", "--freeze", self.folder], check=True)

    def thaw(self):
        if self._thawer:
            self._thawer.communicate()
            self._thawer = None

    def close(self):
        self.thaw()
        if self.real:
            _succeeds("umount", "--lazy", self.folder)
        self._image.unlink()


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.real = os.geteuid() == 0 and _succeeds("mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder)

    def fill(self):
        assert self.real, "only a disk of our own is filled"
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError:
                return

    def free(self):
        (self.folder / "ballast").unlink()

    def close(self):
        if self.real:
            _succeeds("umount", "--lazy", self.folder)
