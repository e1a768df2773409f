"""Settings in, Kubernetes objects out. Pure."""
