"""A checkpoint of several GB that costs the mirror one shard's memory."""

import json

from standin import models

RATE = 200e6


def large_model(gigabytes):
    shard = models.safetensors(["weight"], 10**9)
    files = {models.shard_name(n, gigabytes): shard for n in range(gigabytes)}
    return files | {"config.json": json.dumps(models.LLAMA).encode()}
