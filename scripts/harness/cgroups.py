"""A cgroup for the sandbox in each hierarchy, of version 1 or 2."""

import contextlib
import os
import signal
from pathlib import Path
from typing import NamedTuple

from . import mounts
from .process import wait_for

TOP = Path("/sys/fs/cgroup")
# What a kubelet cannot do without.
CONTROLLERS = {"cpu", "memory", "pids"}


class Hierarchy(NamedTuple):
    point: Path
    # As in /proc/self/cgroup, so empty for version 2.
    controllers: str
    own: Path


def is_unified() -> bool:
    return (TOP / "cgroup.controllers").exists()


def hierarchies() -> list[Hierarchy]:
    visible = {each.point: each for each in mounts.table()
               if TOP in (each.point, each.point.parent)}
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for each in visible.values():
            if (each.kind == "cgroup" and controllers.split(",")[0] in each.options
                    or each.kind == "cgroup2" and not controllers):
                if Path(path).is_relative_to(each.root):
                    own = each.point / Path(path).relative_to(each.root)
                    found.append(Hierarchy(each.point, controllers, own))
    return found


def parents() -> list[Path]:
    """Where the sandbox's cgroups go: inside this process's own, so that its limits still hold."""
    found = hierarchies()
    if is_unified():
        # Here a cgroup with processes cannot hand controllers down, so take the nearest that does.
        above = [folder for each in found for folder in (each.own, *each.own.parents)
                 if folder.is_relative_to(TOP)]
        for folder in above:
            if CONTROLLERS <= set((folder / "cgroup.subtree_control").read_text().split()):
                return [folder]
    elif CONTROLLERS <= {name for each in found for name in each.controllers.split(",")}:
        return [each.own for each in found]
    raise OSError(f"no cgroup offers the controllers {', '.join(sorted(CONTROLLERS))}")


def join(group: Path, pid: int = 0) -> None:
    """Moves a process, by default this one, into the cgroup, which is made if need be."""
    group.mkdir(exist_ok=True)
    if not is_unified() and (group / "cpuset.cpus").exists():
        # A new cpuset is empty, and so takes no process.
        for name in ("cpuset.cpus", "cpuset.mems"):
            (group / name).write_text((group.parent / name).read_text())
    (group / "cgroup.procs").write_text(str(pid))


def mount_again(found: list[Hierarchy], links: dict[Path, Path]) -> None:
    """In a new cgroup namespace, this leaves only the sandbox's own cgroups in reach."""
    if [each.point for each in found] == [TOP]:
        mounts.mount("cgroup2", TOP, "cgroup2")
        join(TOP / "harness")
        offered = (TOP / "cgroup.controllers").read_text().split()
        (TOP / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))
        return
    mounts.cover(TOP)
    for point, controllers, _ in found:
        point.mkdir()
        kind = "cgroup" if controllers else "cgroup2"
        mounts.mount(kind, point, kind, options=controllers)
    for link, target in links.items():
        link.symlink_to(target)


def named(name: str) -> list[Path]:
    """The cgroup of this name at the top of each hierarchy."""
    return [each.point / name for each in hierarchies()]


def remove(groups: list[Path]) -> None:
    """Kills what runs in the cgroups and in those below them, and removes them all."""
    def removed() -> bool:
        folders = [Path(folder) for group in groups
                   for folder, _, _ in os.walk(group, topdown=False)]
        for folder in folders:
            kill_members(folder)
        for folder in folders:
            folder.rmdir()
        return not any(group.exists() for group in groups)

    wait_for("the cgroups to empty", removed)


def kill_members(group: Path) -> None:
    # runc freezes a container while it updates it, and version 1 lets nothing frozen die.
    if (group / "freezer.state").exists():
        (group / "freezer.state").write_text("THAWED")
    for pid in map(int, (group / "cgroup.procs").read_text().split()):
        with contextlib.suppress(ProcessLookupError):
            if pid > 0:  # A process of another PID namespace is listed as 0.
                os.kill(pid, signal.SIGKILL)
