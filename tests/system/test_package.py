"""The Debian package, unpacked far from the checkout."""

import json
import subprocess

from harness import SLICEFIT
from harness.process import Process, free_port

from support import FolderTest, need


class Package(FolderTest):
    def output(self, *command):
        return subprocess.check_output(command, text=True, cwd=self.folder)

    def test_it_runs_the_demo_a_replay_and_serve_and_completes_words(self):
        need("dpkg-shlibdeps", "file")
        self.output("cpack", "--config", SLICEFIT.parent / "CPackConfig.cmake", "-B", self.folder)
        (package,) = self.folder.glob("slicefit_*.deb")
        self.assertIn("libcpp-httplib", self.output("dpkg-deb", "--field", package, "Depends"))
        self.output("dpkg-deb", "--extract", package, "root")
        program = (self.folder / "root/usr/bin/kubectl-slicefit").resolve()
        self.assertEqual(program.name, "slicefit")
        self.assertIn("slicefit-agent", self.output(f"{program}-agent", "--version"))
        share = self.folder / "root/usr/share"
        nodes = share / "slicefit/config/nodes.csv"
        self.assertTrue((share / "slicefit/manifests/helm/slicefit/Chart.yaml").exists())

        self.assertIn("CARDS ALLOCATED", self.output(program, "demo"))
        self.assertIn("GPU allocated", self.output(program, "replay", "--nodes", nodes, "--pods",
                                                   nodes.with_name("pods.csv")))
        address = f"127.0.0.1:{free_port()}"
        server = Process([program, "serve", "--nodes", nodes, "--listen", address],
                         self.folder / "log")
        self.addCleanup(server.kill)
        server.wait_until("serve", lambda: "is serving" in server.output())
        status = self.output(program, "status", "--server", f"http://{address}", "--format", "json")
        self.assertEqual(json.loads(status)["cards"], 18)

        for typed, offered in (("do", "doctor"), ("serve --mode sh", "shadow"),
                               ("replay --pol", "--policy"), ("completion f", "fish"),
                               ("replay --nodes -", "")):
            self.assertEqual(self.output(
                "bash", "-c", '. "$0"; COMP_WORDS=(slicefit "$@"); COMP_CWORD=$#; _slicefit; '
                'echo "${COMPREPLY[*]}"', share / "bash-completion/completions/slicefit",
                *typed.split()), offered + "\n")
