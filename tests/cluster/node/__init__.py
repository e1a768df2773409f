"""Plays kubelet, kube-proxy and volume provisioner, inside a private network namespace."""
