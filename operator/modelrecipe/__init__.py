"""A Kubernetes operator that checks, downloads, serves and proves LLM recipes."""
