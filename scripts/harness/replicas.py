"""slicefit beside a kube-scheduler, as in one pod of the manifests. Naming its host needs root."""

from pathlib import Path

from .control_plane import NAMESPACE, ControlPlane
from .extender import Extender
from .process import Process
from .programs import require

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
LEASE = ("--lease", f"{NAMESPACE}/slicefit")


def is_active(extender: Extender) -> bool:
    try:
        return extender.request("GET", "/readyz")[0] == 200
    except OSError:
        return False


class Replica:
    def __init__(self, plane: ControlPlane, host: str, *flags: str | Path) -> None:
        self.extender = Extender(plane.folder, [
            "--kubeconfig", plane.scheduler_kubeconfig, *LEASE, "--scheduler-lease", "scheduler",
            "--host", host, *flags])
        config = plane.folder / f"{host}.yaml"
        config.write_text(
            plane.scheduler_config(self.extender, "--lease", f"{NAMESPACE}/scheduler"))
        self.scheduler = Process([
            require("unshare"), "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host,
            require("kube-scheduler"), f"--config={config}", "--secure-port=0",
            "--pod-max-in-unschedulable-pods-duration=30s"], plane.folder / f"{host}.log")
        plane.processes += [self.extender.process, self.scheduler]

    def revive(self) -> None:
        """Starts again what has ended, as a kubelet would."""
        for process in (self.extender.process, self.scheduler):
            if process.child.poll() is not None:
                process.start()
