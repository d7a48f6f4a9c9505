"""The time of a request to our MONAI Label app."""

import socket
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

from monai_ad.engines.trained import CLASSIFICATION

PYTHON = Path(__file__).parents[1] / ".venv-label/bin/python"


def served_pace(folder: Path) -> float:
    """The mean seconds in which a server on this machine classifies each scan of ``folder`` but the first."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    names = sorted(path.name.removesuffix(".nii.gz") for path in folder.glob("*.nii.gz"))
    command = [PYTHON, "-m", "monai_ad.apps.label", "--port", str(address[1]), folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not _listens(address):
                time.sleep(0.2)
            times = [_classify(address, name) for name in names]
        finally:
            server.terminate()
    return (times[-1] - times[0]) / (len(times) - 1)


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def _classify(address: tuple[str, int], name: str) -> float:
    """The time at which the answer came."""
    connection = HTTPConnection(*address)
    connection.request("POST", f"/infer/{CLASSIFICATION}?image={name}&output=json")
    if b"prediction" not in (reply := connection.getresponse().read()):
        raise RuntimeError(reply)
    return time.perf_counter()
