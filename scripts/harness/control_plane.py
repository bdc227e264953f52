"""etcd and kube-apiserver in a temporary folder, with the RBAC of manifests/ applied."""

import json
import secrets
import subprocess
import tempfile
from pathlib import Path

from . import ROOT, Json
from .api import Api
from .extender import Extender, slicefit
from .process import Process, free_port
from .programs import require

NAMESPACE = "slicefit"


def openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


class ControlPlane:
    def __init__(self, *api_server_flags: str, with_manifests: bool = True,
                 address: str = "127.0.0.1") -> None:
        """A flag that is given here wins over the usual one."""
        self.api_server_flags = api_server_flags
        self.with_manifests = with_manifests
        self.address = address

    def __enter__(self) -> "ControlPlane":
        self.temporary = tempfile.TemporaryDirectory(prefix="slicefit-")
        self.folder = Path(self.temporary.name)
        self.processes: list[Process] = []
        try:
            self.start_api_server()
            if self.with_manifests:
                self.install_manifests()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.kill()
        self.temporary.cleanup()

    def start(self, program: str, *arguments: str, env: dict[str, str] | None = None) -> Process:
        log = self.folder / f"{program}-{len(self.processes)}.log"
        self.processes.append(Process([require(program), *arguments], log, env))
        return self.processes[-1]

    def start_api_server(self) -> None:
        folder = self.folder
        etcd = f"http://127.0.0.1:{free_port()}"
        self.start("etcd", f"--data-dir={folder}/etcd", f"--listen-client-urls={etcd}",
                   f"--advertise-client-urls={etcd}", "--unsafe-no-fsync",
                   f"--listen-peer-urls=http://127.0.0.1:{free_port()}")
        key = folder / "signing.key"
        openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
        openssl("req", "-x509", "-key", key, "-subj", "/CN=clients", "-out", folder / "clients.crt")
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        self.api = Api(free_port(), folder / "apiserver.crt", token, self.address)
        self.server = f"https://{self.address}:{self.api.port}"
        self.api_server = self.start(
            "kube-apiserver", f"--etcd-servers={etcd}", f"--bind-address={self.address}",
            f"--advertise-address={self.address}", f"--secure-port={self.api.port}",
            f"--cert-dir={folder}", "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24", f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--token-auth-file={folder}/tokens.csv", f"--client-ca-file={folder}/clients.crt",
            "--authorization-mode=RBAC", "--allow-privileged",
            # No node controller runs to lift this plugin's taint.
            "--disable-admission-plugins=TaintNodesByCondition", *self.api_server_flags,
        )
        self.wait_for_api_server()
        self.admin_kubeconfig = self.kubeconfig("admin", {"token": token})

    def wait_for_api_server(self) -> None:
        self.api.close()
        self.api_server.wait_until("kube-apiserver", lambda: self.api.call("GET", "/readyz")
                                   and self.api.call("GET", "/api/v1/namespaces/default"))

    def install_manifests(self) -> None:
        self.kubectl("apply", "-f", ROOT / "manifests")
        self.kubectl("create", "serviceaccount", "default")
        # In the manifests one account serves both containers. Here slicefit gets its own role
        # alone, which shows that the role is enough.
        self.kubectl("create", "serviceaccount", "extender", "-n", NAMESPACE)
        self.kubectl("create", "clusterrolebinding", "extender", "--clusterrole=slicefit",
                     f"--serviceaccount={NAMESPACE}:extender")
        self.extender_token = self.token("extender")
        self.extender_kubeconfig = self.kubeconfig("extender", {"token": self.extender_token})
        self.scheduler_kubeconfig = self.kubeconfig("scheduler", {"token": self.token("slicefit")})

    def kubectl(self, *arguments: str | Path) -> str:
        return subprocess.check_output(
            [require("kubectl"), f"--kubeconfig={self.admin_kubeconfig}",
             f"--cache-dir={self.folder}/kubectl", *arguments], text=True)

    def token(self, account: str) -> str:
        return self.kubectl("create", "token", account, "-n", NAMESPACE, "--duration=24h").strip()

    def kubeconfig(self, name: str, user: Json, cluster: Json = None) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        cluster = cluster or {"server": self.server, "certificate-authority": str(self.api.ca)}
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}]}))
        return path

    def start_controllers(self, *names: str, flags: tuple[str, ...] = ()) -> Process:
        return self.start("kube-controller-manager", f"--kubeconfig={self.admin_kubeconfig}",
                          f"--controllers={','.join(names)}", "--leader-elect=false",
                          "--secure-port=0", f"--root-ca-file={self.api.ca}", *flags)

    def start_extender(self, *arguments: str | Path, kubeconfig: Path | None = None,
                       ready: bool = True) -> Extender:
        extender = Extender(self.folder,
                            ["--kubeconfig", kubeconfig or self.extender_kubeconfig, *arguments])
        self.processes.append(extender.process)
        if ready:
            extender.wait_until_ready()
        return extender

    def scheduler_config(self, extender: Extender, *flags: str) -> str:
        return slicefit("scheduler-config", "--url", extender.url,
                        "--kubeconfig", self.scheduler_kubeconfig, *flags)

    def launch_scheduler(self, config: str, *flags: str) -> Process:
        path = self.folder / f"scheduler-{len(self.processes)}.yaml"
        path.write_text(config)
        return self.start("kube-scheduler", f"--config={path}", "--secure-port=0", *flags)

    def start_scheduler(self, config: str, *flags: str) -> Process:
        """Waits until it is ready. The logging which shows that slows it a little."""
        scheduler = self.launch_scheduler(config, "--vmodule=eventhandlers=3,server=3", *flags)
        scheduler.wait_until("kube-scheduler", lambda: "Handlers synced" in scheduler.output())
        return scheduler
