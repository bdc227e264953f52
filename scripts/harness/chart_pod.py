"""One pod of the chart's Deployment, run without a container engine. It needs the sandbox."""

import subprocess
from pathlib import Path

from . import SLICEFIT, Json, sandbox
from .control_plane import ControlPlane
from .process import Process
from .programs import require

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
# Gives a command the pod's host name and service account: sh -c THIS FOLDER HOST COMMAND...
ENTER = (f'mount -t tmpfs none /var/run && mkdir -p {ACCOUNT} && cp "$0"/account/* {ACCOUNT} && '
         'hostname "$1" && shift && exec "$@"')


class ChartPod:
    """Its commands are the Deployment's, but for the folders that stand for its volumes. The API
    server has it as a running pod, and its Service's address leads to it."""

    def __init__(self, plane: ControlPlane, namespace: str, name: str) -> None:
        self.plane, self.name = plane, name
        self.path = f"/api/v1/namespaces/{namespace}"
        self.folder = plane.folder / name
        (self.folder / "account").mkdir(parents=True)
        (self.folder / "account/ca.crt").write_bytes(plane.api.ca.read_bytes())
        (self.folder / "account/token").write_text(
            plane.kubectl("create", "token", "slicefit", "-n", namespace))
        settings = plane.api.call("GET", f"{self.path}/configmaps/slicefit")["data"]
        (self.folder / "slicefit.yaml").write_text(settings["slicefit.yaml"])
        address = plane.api.call("GET", f"{self.path}/services/slicefit")["spec"]["clusterIP"]
        subprocess.run([require("ip"), "address", "replace", address, "dev", "lo"], check=True)

        template = plane.api.call(
            "GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/slicefit")["spec"]["template"]
        template["metadata"]["name"] = name
        template["spec"]["nodeName"] = "control"
        plane.api.call("POST", f"{self.path}/pods", template)
        plane.api.call("PATCH", f"{self.path}/pods/{name}/status",
                       {"status": {"phase": "Running", "podIP": sandbox.ADDRESS}})
        for each in template["spec"].get("initContainers", []):
            if (process := self.run(each)).child.wait(60) != 0:
                raise RuntimeError(process.output())
        self.containers = {each["name"]: self.run(each) for each in template["spec"]["containers"]}

    def run(self, container: Json) -> Process:
        command = [word.replace("/etc/slicefit", str(self.folder))
                   .replace("/etc/scheduler", str(self.folder)) for word in container["command"]]
        env = {"PATH": f"{SLICEFIT.parent}:{Path(require('kube-scheduler')).parent}:/usr/bin:/bin",
               "KUBERNETES_SERVICE_HOST": "127.0.0.1",
               "KUBERNETES_SERVICE_PORT": str(self.plane.api.port)}
        self.plane.processes.append(Process(
            [require("unshare"), "--mount", "--uts", "sh", "-c", ENTER, self.folder, self.name,
             *command], self.folder / f"{container['name']}.log", env))
        return self.plane.processes[-1]

    def delete(self) -> None:
        for process in self.containers.values():
            process.terminate()
        self.plane.api.call("DELETE", f"{self.path}/pods/{self.name}?gracePeriodSeconds=0")
