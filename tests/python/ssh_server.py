"""A real sshd on the loopback address, with keys and a configuration of its own, and a link to it that can fail."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class SshServer:
    """Hands each connection to `sshd -i` through a relay, which counts the bytes and can drop or freeze the link."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bytes_back = 0
        self._frozen = False
        self._sockets: list[socket.socket] = []
        self._daemons: list[subprocess.Popen[bytes]] = []
        sshd = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")
        assert sshd, "These tests need openssh-server, which tests/run provides."
        if os.geteuid() == 0:  # then sshd insists on it
            os.makedirs("/run/sshd", exist_ok=True)

        folder.mkdir()
        for key in ("host", "user", "stranger"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "banner").write_text("Authorised users only\n")
        (folder / "known_hosts").write_text("server " + (folder / "host.pub").read_text())
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nBanner {folder}/banner\n"
            "StrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n"
        )
        self._command = [sshd, "-i", "-f", folder / "sshd_config", "-E", folder / "log"]
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._serve, daemon=True).start()

    def command(self, remote: str, *options: str, key: str = "user") -> str:
        """Returns a shell command that runs `remote` on this server. `options` overrule the usual ones of ssh."""
        settings = [*options, "BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "HostKeyAlias=server"]
        settings += [f"UserKnownHostsFile={self.folder}/known_hosts", f"Port={self._listener.getsockname()[1]}"]
        words = ["ssh", "-F", "none", "-i", str(self.folder / key), *(f"-o{setting}" for setting in settings)]
        return shlex.join([*words, f"{getpass.getuser()}@127.0.0.1", remote])

    def freeze(self) -> None:
        """Stops relaying, and tells neither end of the connection."""
        self._frozen = True

    def drop(self) -> None:
        while self._sockets:
            with self._sockets.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._frozen = False

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop()
        for daemon in self._daemons:
            daemon.wait(60)

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                ours, theirs = socket.socketpair()
                with theirs:
                    self._daemons.append(subprocess.Popen(self._command, stdin=theirs, stdout=theirs))
                self._sockets += [client, ours]
                for ends in ((client, ours, False), (ours, client, True)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source: socket.socket, destination: socket.socket, goes_back: bool) -> None:
        with suppress(OSError):
            while piece := source.recv(65536):
                self.bytes_back += len(piece) if goes_back else 0
                if not self._frozen:
                    destination.sendall(piece)
        if not self._frozen:
            with suppress(OSError):
                destination.shutdown(socket.SHUT_WR)
