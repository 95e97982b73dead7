"""The upstream archives that Debian keeps, by their SHA-256."""

import getpass
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SUITES = ["bookworm", "trixie"]
HELPER = "/usr/lib/apt/apt-helper"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
AS_THIS_USER = f"-oAPT::Sandbox::User={getpass.getuser()}"


@dataclass(frozen=True)
class Archive:
    url: str
    sha256: str
    size: int

    def download(self, directory: Path) -> None:
        """Its name there is its SHA-256, which makes the directory a mirror for hone."""
        file = directory / self.sha256
        if not file.exists():
            command = [HELPER, AS_THIS_USER, "download-file", self.url, f"{file}.part"]
            subprocess.run([*command, f"SHA256:{self.sha256}"], check=True, capture_output=True)
            Path(f"{file}.part").rename(file)


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def archives(state: Path) -> dict[str, Archive]:
    """Reads the indices from this machine's mirror. apt's lists are kept apart, in `state`."""
    release = "Release: " + platform.freedesktop_os_release()["VERSION_CODENAME"]
    targets = ["indextargets", "--no-release-info", "--format"]
    mirror = output("apt-get", *targets, "$(REPO_URI)", release).split()[0]
    for name in ("lists/partial", "cache", "empty"):
        (state / name).mkdir(parents=True, exist_ok=True)
    lines = [f"deb-src [signed-by={KEYRING}] {mirror} {suite} main\n" for suite in SUITES]
    (state / "sources.list").write_text("".join(lines))
    places = {
        "Etc::sourcelist": "sources.list",
        "Etc::sourceparts": "empty",
        "State::lists": "lists",
        "Cache": "cache",
    }
    apt = ["apt-get", AS_THIS_USER, *(f"-oDir::{key}={state / it}" for key, it in places.items())]
    output(*apt, "-qq", "--error-on=any", "update")
    found = {}
    for index in output(*apt, "indextargets", "--format", "$(FILENAME)").splitlines():
        for package in output(HELPER, "cat-file", index).strip().split("\n\n"):
            directory = package.partition("\nDirectory: ")[2].split()[0]
            files = re.findall(r"^ (\w{64}) (\d+) (\S+\.orig\S*)$", package, re.MULTILINE)
            for sha256, size, name in files:
                found[sha256] = Archive(f"{mirror}{directory}/{name}", sha256, int(size))
    return found
