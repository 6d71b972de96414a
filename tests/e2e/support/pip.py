"""The Python package as pip installs it."""

import shutil

from harness import REPO, run


def install_package(python, directory):
    """Build a wheel in a copy of the checkout, remove the copy, and install the wheel. No network
    is used. Returns the folder for PYTHONPATH."""
    pip = python, "-m", "pip", "--isolated", "--no-cache-dir", "--disable-pip-version-check"
    for folder in "base", "client", "include":
        shutil.copytree(REPO / folder, directory / "checkout" / folder,
                        ignore=shutil.ignore_patterns("build", "*.egg-info"))
    run(*pip, "wheel", "--no-index", "--no-build-isolation", "--wheel-dir", directory,
        directory / "checkout/client/python")
    shutil.rmtree(directory / "checkout")
    [wheel] = directory.glob("*.whl")
    run(*pip, "install", "--no-index", "--target", directory / "site", wheel)
    return directory / "site"
