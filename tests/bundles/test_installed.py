"""The package as others install it, away from the checkout."""

import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.running import BUNDLES, read_rows, shell

ROOT = BUNDLES.parent
PIP = ("-m", "pip", "--disable-pip-version-check")


def succeed(*command, cwd=None):
    process = shell(*command, cwd=cwd)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as the one commit of a new repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in succeed("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "core.compression=0")
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "--message", "Test"]):
        succeed(*git, *step, cwd=folder)
    return folder


def install(wheel, folder):
    """A new environment. It borrows this one's dependencies, but not its link to the checkout."""
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    borrowed = [path for path in sys.path if Path(path).name == "site-packages"]
    Path(sysconfig.get_path("purelib", vars={"base": folder}), "borrowed.pth").write_text("\n".join(borrowed))
    succeed(folder / "bin/python", *PIP, "install", "--no-deps", "--no-compile", "--ignore-installed", wheel)


def test_the_wheel_of_a_git_url_holds_everything_and_predicts(repository, head, predicted, tmp_path):
    """``pip install`` of the URL builds and installs this same wheel."""
    succeed(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{repository.as_uri()}")
    (wheel,) = tmp_path.glob("*.whl")
    install(wheel, tmp_path / "wheel")
    sources = [*repository.glob("monai_ad/**/*.*"), *filter(Path.is_file, repository.glob("bundles/**/*"))]
    expected = {"monai_ad/" + path.relative_to(repository).as_posix().removeprefix("monai_ad/") for path in sources}
    assert expected <= set(zipfile.ZipFile(wheel).namelist())
    shutil.rmtree(repository)
    succeed(tmp_path / "wheel/bin/monai-ad", "predict", head, "--output", "out", cwd=tmp_path)
    assert read_rows(tmp_path / "out/results.csv") == [predicted[1]]
    where = succeed(
        tmp_path / "wheel/bin/python", "-c", "import monai_ad.bundles as b; print(b.__file__)", cwd=tmp_path
    )
    assert where.startswith(str(tmp_path / "wheel"))
