"""As sitecustomize: SGLang's CPU attention computes only the new tokens' rows, as on a GPU."""

import sys
from importlib.machinery import PathFinder

MODULE = "sglang.srt.layers.attention.torch_native_backend"


def extend(self, query, output, keys, values, slots, requests, lengths, cached, new, *_, **options):
    import torch

    start = 0
    for request, length, known, count in zip(requests, lengths, cached, new, strict=True):
        own, end = slots[request, :length], start + int(count)
        q, k, v = (t.movedim(0, 1)[None] for t in (query[start:end], keys[own], values[own]))
        mask = torch.ones(int(count), int(length), dtype=torch.bool).tril(int(known))
        output[start:end] = torch.nn.functional.scaled_dot_product_attention(
            q,
            k,
            v,
            **({"attn_mask": mask} if known else {"is_causal": True}),
            scale=options["scaling"],
            enable_gqa=options["enable_gqa"],
        )[0].movedim(1, 0)
        start = end
    return output


class Finder:
    def find_spec(self, name, path, target=None):
        if name != MODULE:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_patch(module):
            load(module)
            module.TorchNativeAttnBackend._run_sdpa_forward_extend = extend

        spec.loader.exec_module = load_and_patch
        return spec


sys.meta_path.insert(0, Finder())
