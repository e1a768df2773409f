"""Other makers' CRDs."""

import gzip
from contextlib import contextmanager

import yaml

from cluster.api import await_crds
from unit.support import SHARED


def published(name):
    """None where the public samples are absent."""
    path = next(SHARED.glob(f"*-crds/*_{name}.yaml.gz"), None)
    return path and yaml.load(gzip.decompress(path.read_bytes()), yaml.CSafeLoader)


def without_a_schema(kind, group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
    }
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{kind.lower()}s.{group}"}, "spec": spec}


@contextmanager
def installed(api, crd):
    crd["spec"].pop("conversion", None)  # its webhook does not run here
    api.kubectl("create", "-f", "-", input=[crd])
    try:
        await_crds(api, crd["metadata"]["name"])
        yield
    finally:
        api.kubectl("delete", "crd", crd["metadata"]["name"])
