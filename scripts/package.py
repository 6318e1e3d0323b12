"""Builds what a release publishes for this machine: the command's archive, a wheel and a tarball for npm.

All three come from one run of Cargo, so the core is compiled once. It needs Node.js, and
`pip install --requirement .ci/packaging.txt`.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CRATES = ["tersec-cli", "tersec-python", "tersec-node"]
NOTICES = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"]
IS_WINDOWS = sys.platform == "win32"
LIBRARY = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="release", help="Cargo's profile (default: release)")
    parser.add_argument("--no-build", action="store_true", help="pack what Cargo has already built")
    options = parser.parse_args()
    if not options.no_build:
        run("cargo", "build", "--locked", "--profile", options.profile, *(f"--package={name}" for name in CRATES))

    workspace = json.loads(run("cargo", "metadata", "--format-version=1", "--no-deps"))
    version = next(crate["version"] for crate in workspace["packages"] if crate["name"] == "tersec")
    compiler = dict(line.split(": ") for line in run("rustc", "-vV").splitlines()[1:])
    target = Path(workspace["target_directory"])
    built = target / ("debug" if options.profile == "dev" else options.profile)
    out = target / "packages"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()

    name = f"tersec-{version}-{compiler['host']}"
    with tempfile.TemporaryDirectory() as scratch:
        pack_command(built, Path(scratch, name), out)
        pack_wheel(built, Path(scratch, "wheel"), out)
        pack_for_npm(built, Path(scratch, "npm"), version, out / f"{name}.tgz")
    print(*sorted(out.iterdir()), sep="\n")


def pack_command(built: Path, stage: Path, out: Path) -> None:
    (stage / "examples").mkdir(parents=True)
    shutil.copy(built / ("tersec.exe" if IS_WINDOWS else "tersec"), stage)
    for file in [*NOTICES, "examples/coding.json"]:
        shutil.copy(ROOT / file, stage / file)
    shutil.make_archive(str(out / stage.name), "zip" if IS_WINDOWS else "gztar", stage.parent, stage.name)


def pack_wheel(built: Path, stage: Path, out: Path) -> None:
    # Maturin would run Cargo again with other features, so it only writes the metadata.
    shutil.copytree(ROOT / "python/tersec", stage / "tersec", ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    module = "_native.pyd" if IS_WINDOWS else "_native.abi3.so"
    shutil.copy(built / LIBRARY.format("tersec_python"), stage / "tersec" / module)
    run("maturin", "pep517", "write-dist-info", "--interpreter", sys.executable, "--metadata-directory", stage)
    if platform.system() == "Linux":
        # This names the oldest C library that it runs on, and takes in any other library that it needs.
        run("wheel", "pack", stage, "--dest-dir", stage.parent)
        run("auditwheel", "repair", "--wheel-dir", out, *stage.parent.glob("*.whl"))
    else:
        run("wheel", "pack", stage, "--dest-dir", out)


def pack_for_npm(built: Path, stage: Path, version: str, tarball: Path) -> None:
    source = ROOT / "node"
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=source)
    run("npm", "run", "build", "--", built / LIBRARY.format("tersec_node"), cwd=source)
    shutil.copytree(source / "dist", stage / "dist")
    for file in NOTICES:
        shutil.copy(ROOT / file, stage)
    [addon] = (stage / "dist").glob("*.node")
    system, processor = addon.stem.removeprefix("tersec.").split("-")
    manifest = json.loads((source / "package.json").read_text())
    del manifest["scripts"], manifest["devDependencies"]
    manifest |= {"version": version, "os": [system], "cpu": [processor]}
    (stage / "package.json").write_text(json.dumps(manifest, indent=2))
    shutil.move(stage / run("npm", "pack", "--silent", cwd=stage).strip(), tarball)


def run(program: str, *arguments: str | os.PathLike[str], cwd: Path = ROOT) -> str:
    """Returns the standard output. Windows finds `npm.cmd` only through `which`."""
    path = shutil.which(program) or sys.exit(f"{program} is not installed.\n\n{__doc__}")
    done = subprocess.run([path, *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{program} failed")
    return done.stdout


if __name__ == "__main__":
    main()
