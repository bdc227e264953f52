"""That the harness's real kubelet runs pods, and behaves as one does across restarts."""

import subprocess

from harness.kubelet import Kubelet, busybox_pod
from harness.process import wait_for

from support import SandboxTest


class RealKubelet(SandboxTest):
    def setUp(self):
        super().setUp()
        self.kubelet = Kubelet(self.plane, "gpu-1")
        self.addCleanup(self.kubelet.close)

    def run_script(self, name, script):
        pod = self.create(busybox_pod(name, script, nodeName="gpu-1"))
        wait_for(f"{name} to print", lambda: self.kubelet.logs(pod, "main"))
        return pod

    def restarts(self, name):
        """None unless the container is running."""
        for status in self.get(name)["status"].get("containerStatuses", []):
            if "running" in status["state"]:
                return status["restartCount"]

    def test_a_pod_prints_from_inside_its_container(self):
        pod = self.run_script("printer", "echo noise >&2; echo pid $$$$ runs $(readlink /bin/sh)")
        self.assertEqual(self.kubelet.logs(pod, "main"), "pid 1 runs busybox\n")

    def test_a_pod_survives_a_restart_and_is_restarted_after_a_reboot(self):
        pod = self.run_script("counter", "for n in $(seq 9999); do echo $n; sleep 0.2; done")
        self.kubelet.restart()
        self.run_script("later", "echo up")
        printed = self.kubelet.logs(pod, "main")
        wait_for("more output", lambda: len(self.kubelet.logs(pod, "main")) > len(printed))
        self.assertEqual(self.restarts("counter"), 0)

        def check_nothing_runs():
            running = subprocess.check_output(["busybox", "ps", "-o", "comm"], text=True)
            self.assertNotRegex(running, "kubelet|containerd|sleep")

        self.kubelet.reboot(while_down=check_nothing_runs)
        wait_for("the second run", lambda: self.restarts("counter") == 1)
