"""Serve a folder of scans through MONAI Label, to this machine only."""

import argparse
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_ad.errors import InputError, report

HOST = "127.0.0.1"
#: The formats that keep a scan in one file, as MONAI Label's datastore needs.
PATTERNS = ("*.nii.gz", "*.nii", "*.nrrd", "*.mgz", "*.mha", "*.mnc")


def main() -> None:
    sys.excepthook = report
    parser = argparse.ArgumentParser("python -m monai_ad.apps.label", description=__doc__)
    parser.add_argument("studies", help="the folder of scans")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--segmenter", help="the folder of a tissue run, in place of the shipped one")
    parser.add_argument("--classifier", help="the folder of a trained classifier, in place of the shipped one")
    arguments = parser.parse_args()
    studies = Path(arguments.studies).expanduser().absolute()
    if not arguments.studies or not studies.is_dir():
        raise InputError(f"STUDIES must name a folder of scans, and {arguments.studies!r} is none")
    os.environ["MONAI_LABEL_DATASTORE_FILE_EXT"] = json.dumps(PATTERNS)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as in workflow.prepare

    from monailabel.main import Main  # reads those settings as it is imported

    from monai_ad.engines.trained import CLASSIFICATION, SEGMENTATION, read_record, shipped

    conf = []
    for role, default in (("segmenter", SEGMENTATION), ("classifier", CLASSIFICATION)):
        bundle = Path(getattr(arguments, role) or shipped(default)).expanduser().absolute()
        if (read_record(bundle)["settings"]["task"] == "tissue") != (role == "segmenter"):
            raise InputError(f"{bundle}: is not a {role}")
        conf += ["--conf", role, str(bundle)]
    _close_to_web_pages(f"http://{HOST}:{arguments.port}")
    with TemporaryDirectory() as app:  # the server writes its logs into the app's folder
        Path(app, "main.py").write_text("from monai_ad.apps.label.app import App\n")
        place = ["--app", app, "--studies", str(studies), "--host", HOST, "--port", str(arguments.port)]
        server = Main()
        server.action_start_server(server.args_parser().parse_args(["start_server", *place, *conf]))


def _close_to_web_pages(own: str) -> None:
    """By default any page that the user opens may read the scans.

    The server takes its list of origins as it is imported. Its other processes crash unless that list is empty.
    """
    from monailabel.config import settings

    settings.MONAI_LABEL_CORS_ORIGINS = [own]
    import_module("monailabel.app")
    settings.MONAI_LABEL_CORS_ORIGINS = []


if __name__ == "__main__":
    main()
