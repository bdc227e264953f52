"""The Helm chart. Run as a script, it renders the plain manifests from it."""

import subprocess
from pathlib import Path

from . import ROOT, programs

MANIFESTS = ROOT / "manifests"
CHART = MANIFESTS / "helm" / "slicefit"
HEADER = """\
# Rendered from manifests/helm/slicefit by scripts/render-manifests. Set the images before use:
# slicefit's is built from the Containerfile, and the scheduler's tag is your cluster's version.
"""
NAMESPACE = """\
---
apiVersion: v1
kind: Namespace
metadata:
  name: {}
  labels:
    pod-security.kubernetes.io/enforce: {}
"""
PLAIN = ("00-rbac", "10-slicefit", "20-hami", "agent/00-rbac", "agent/10-policies",
         "agent/20-report", "agent/30-enforce")


def render(*arguments: str, namespace: str = "slicefit", version: str = "1.34.3") -> str:
    return subprocess.check_output(
        [programs.require("helm"), "template", "slicefit", CHART, "--namespace", namespace,
         "--kube-version", version, *arguments], text=True, stderr=subprocess.STDOUT)


def plain_manifests() -> dict[Path, str]:
    files = {}
    for name in map(Path, PLAIN):
        space = ("slicefit-agent", "privileged") if name.parent.name else ("slicefit", "restricted")
        # These may replace a slicefit that takes no Lease, and would act beside the new ones.
        text = render("--set", "agent.enabled=true,strategy=Recreate", "--show-only",
                      f"templates/{name.with_name(name.name[3:])}.yaml", namespace=space[0])
        lines = [line for line in text.splitlines(keepends=True)
                 if line.strip() and not line.startswith("# Source:")]
        first = NAMESPACE.format(*space) if name.name.startswith("00") else ""
        files[MANIFESTS / f"{name}.yaml"] = HEADER + first + "".join(lines)
    return files


if __name__ == "__main__":
    programs.install(("helm",))
    for path, content in plain_manifests().items():
        path.write_text(content)
