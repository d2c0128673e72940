"""The project as a user installs it, away from the checkout."""

import subprocess
import sys
import sysconfig
import venv
import zipfile

from tests.support.world import PROJECT


def install_from_a_wheel(folder):
    """Make a virtual environment that has the wheel's files, and return its Python.

    It borrows the dependencies of the one that runs the tests, so it needs no registry.
    """
    venv.create(folder, symlinks=True)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    (packages,) = folder.glob("lib/*/site-packages")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"
