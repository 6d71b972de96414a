"""The Python package as pip installs it."""

import shutil

from harness import REPO, run

PIP = "-m", "pip", "--isolated", "--no-cache-dir", "--disable-pip-version-check"


def build_wheel(python, directory):
    """Build it in a copy of the checkout, which is then removed. No network is used."""
    checkout = directory / "checkout"
    for folder in "base", "client", "include":
        shutil.copytree(REPO / folder, checkout / folder,
                        ignore=shutil.ignore_patterns("build", "*.egg-info"))
    # These hide the system's headers, which a user who has only a compiler lacks.
    for header in "uthash.h", "utlist.h":
        (checkout / "include" / header).write_text("#error the package may need only libc\n")
    run(python, *PIP, "wheel", "--no-index", "--no-build-isolation", "--wheel-dir", directory,
        checkout / "client/python")
    shutil.rmtree(checkout)
    [wheel] = directory.glob("*.whl")
    return wheel


def install_package(python, directory):
    """Build a wheel and install it. Returns the folder for PYTHONPATH."""
    run(python, *PIP, "install", "--no-index", "--target", directory / "site",
        build_wheel(python, directory))
    return directory / "site"
