"""vllm-project/recipes: one file is a family, resolved by variant, hardware and features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from modelrecipe.api.base import Json
from modelrecipe.api.yaml_reader import Document
from modelrecipe.importers import shell
from modelrecipe.importers.launch import Choices, Launch, Refusal, several_machines

_STRATEGIES = ("single_node_tp", "single_node_tep", "single_node_dep")


@dataclass(frozen=True)
class Machine:
    gpu: str
    generation: str
    count: int
    gigabytes: int

    @property
    def brand(self) -> str:
        return "amd" if self.generation == "amd" else "nvidia"


# That project's hardware ids. The first of a GPU type is the one that --gpu picks.
_MACHINES = {
    "h100": Machine("H100", "hopper", 8, 80),
    "h200": Machine("H200", "hopper", 8, 141),
    "b200": Machine("B200", "blackwell", 8, 180),
    "b300": Machine("B300", "blackwell", 8, 268),
    "gb200": Machine("GB200", "blackwell", 4, 192),
    "gb300": Machine("GB300", "blackwell", 4, 288),
    "dgx_station_gb300": Machine("GB300", "blackwell", 1, 252),
    "dgx_spark_gb10": Machine("GB10", "blackwell", 1, 128),
    "rtx_pro_6000": Machine("RTX-PRO-6000", "blackwell", 1, 96),
    "rtx_pro_6000_2x": Machine("RTX-PRO-6000", "blackwell", 2, 96),
    "rtx_pro_6000_8x": Machine("RTX-PRO-6000", "blackwell", 8, 96),
    "rtx_pro_5000": Machine("NVIDIA-RTX-PRO-5000-72GB-Blackwell", "blackwell", 1, 72),
    "rtx_pro_5000_4x": Machine("NVIDIA-RTX-PRO-5000-72GB-Blackwell", "blackwell", 4, 72),
    "rtx_5090": Machine("NVIDIA-GeForce-RTX-5090", "blackwell", 1, 32),
    "rtx_5090_2x": Machine("NVIDIA-GeForce-RTX-5090", "blackwell", 2, 32),
    "rtx_4090_2x": Machine("NVIDIA-GeForce-RTX-4090", "ada", 2, 24),
    "mi300x": Machine("MI300X", "amd", 8, 192),
    "mi325x": Machine("MI325X", "amd", 8, 256),
    "mi355x": Machine("MI355X", "amd", 8, 288),
}


def matches(data: Any) -> bool:
    model = data.get("model") if isinstance(data, dict) else None
    return isinstance(model, dict) and "model_id" in model


def _part(data: Any, *keys: str) -> Json:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _first(options: Json, *keys: str) -> Any:
    return next((options[key] for key in keys if key in options), None)


class _Family:
    def __init__(self, document: Document, choices: Choices) -> None:
        self.document, self.data, self.choices = document, document.data, choices
        variants = _part(self.data, "variants")
        self.variant_name = self._pick(
            "variant", choices.variant or "default", variants or ["default"]
        )
        self.variant = _part(variants, self.variant_name)
        self.hardware = self._pick("hardware", self._wanted_hardware(), _MACHINES)
        self.machine = _MACHINES[self.hardware]
        self.keys = (self.hardware, self.machine.generation, self.machine.brand, "default")

    def _pick(self, what: str, wanted: str, offered: Any) -> str:
        if wanted not in offered:
            message = f"there is no {what} {wanted[:40]}; choose among {', '.join(offered)}"
            raise Refusal("choice", self.document.line((f"{what}s",)), message)
        return wanted

    def _wanted_hardware(self) -> str:
        if gpu := None if self.choices.hardware else self.choices.gpu:
            return next((key for key, m in _MACHINES.items() if m.gpu.lower() == gpu.lower()), gpu)
        usual = (
            "b200"
            if self.variant.get("precision") == "nvfp4" and self.variant_name != "default"
            else "h200"
        )
        supported = self.variant.get("supported_hardware") or [usual]
        usual = next(key for key in (usual, "b200", *supported) if key in supported)
        return str(
            self.choices.hardware or _part(self.data, "meta").get("default_hardware") or usual
        )

    def refuse_what_cannot_run(self, strategy: str) -> None:
        line = self.document.line(("variants", self.variant_name))
        if "omni" in (_part(self.data, "meta").get("tasks") or ()):
            message = "this model generates media, which needs vLLM-Omni"
            raise Refusal("runtime", self.document.line(("meta", "tasks")), message)
        supported = self.variant.get("supported_hardware") or [self.hardware]
        marked = _part(self.data, "meta", "hardware").get(self.hardware)
        if self.hardware not in supported or marked == "unsupported":
            message = f"the variant {self.variant_name} does not run on {self.hardware}"
            raise Refusal("choice", line, message)
        if strategy not in _STRATEGIES:
            raise several_machines(line, f"the strategy {strategy}")
        needed, held = (
            self.variant.get("vram_minimum_gb", 0),
            self.machine.count * self.machine.gigabytes,
        )
        if needed > held:
            raise several_machines(line, f"{needed} GB, and one {self.hardware} has {held}")

    def _parallel(self, strategy: str) -> list[Any]:
        count = self.machine.count
        if strategy != "single_node_tp":
            kind = "data" if strategy == "single_node_dep" else "tensor"
            return ["--enable-expert-parallel", f"--{kind}-parallel-size", count]
        stated = self.variant.get("tp") or _part(self.data, "strategy_overrides", strategy).get(
            "tp"
        )
        stated = _first(stated, *self.keys) if isinstance(stated, dict) else stated
        fits_one = self.variant.get("vram_minimum_gb", 0) <= self.machine.gigabytes
        return [
            "--tensor-parallel-size",
            min(stated, count) if stated else 1 if fits_one else count,
        ]

    def layers(self, strategy: str) -> Iterator[Json]:
        """In the order in which they override each other."""
        model, own = _part(self.data, "model"), _part(self.data, "strategy_overrides", strategy)
        generation = (self.machine.generation, self.machine.brand)
        yield {"extra_args": model.get("base_args"), "extra_env": model.get("base_env")}
        yield self.variant
        yield _part(self.variant, "hardware_overrides", self.hardware)
        yield {"extra_args": self._parallel(strategy)}
        yield own
        yield {"extra_args": own.get("vllm_args")}
        if by_strategy := _first(_part(own, "hardware_overrides"), *generation):
            yield by_strategy
        else:
            yield _first(_part(self.data, "hardware_overrides"), *generation) or {}
            yield _first(_part(self.variant, "hardware_overrides"), *generation) or {}
        yield _part(own, "hardware_overrides", self.hardware)

    def features(self, strategy: str, notes: list[str]) -> Iterator[Json]:
        offered = _part(self.data, "features")
        asked = dict(wish.partition("=")[::2] for wish in self.choices.features)
        for name in (*asked, *self.choices.without):
            self._pick("feature", name, offered)
        optional = [
            *(self.data.get("opt_in_features") or ()),
            *(_part(self.data, "hardware_opt_in_features").get(self.hardware) or ()),
        ]
        modes = _part(self.variant, "default_modes") | {k: v for k, v in asked.items() if v}
        for name, feature in offered.items():
            is_on = name in asked or name in modes or name not in optional
            if name in self.choices.without or strategy not in feature.get(
                "strategies", [strategy]
            ):
                continue
            if not is_on:
                notes.append(f"The feature {name} is off; `--feature {name}` turns it on.")
            elif chosen := self._mode(feature, modes.get(name), bool(asked.get(name))):
                chosen = chosen | (_first(_part(chosen, "hardware_overrides"), *self.keys) or {})
                yield {"extra_args": chosen.get("args"), "extra_env": chosen.get("env")}

    def _mode(self, feature: Json, wanted: str | None, is_demanded: bool) -> Json | None:
        if "modes" not in feature:
            return feature
        usable: dict[str, Json] = {
            name: mode
            for name, mode in feature["modes"].items()
            if self.variant_name in mode.get("variants", [self.variant_name])
            if _first(_part(mode, "hardware"), *self.keys) != "unsupported"
        }
        if is_demanded:
            self._pick("mode", str(wanted), usable)
        return next(
            (usable[n] for n in (wanted, feature.get("default_mode"), *usable) if n in usable), None
        )

    def image(self) -> str:
        exact = _part(self.variant, "hardware_overrides", self.hardware)
        is_amd = self.machine.brand == "amd"
        for source in (exact, self.variant, _part(self.data, "model")):
            image = source.get("docker_image")
            if isinstance(image, dict):
                image = _first(image, *(("amd",) if is_amd else ("nvidia", "cu130", "cu129")))
                image = _first(image, "cu130", "cu129") if isinstance(image, dict) else image
            elif is_amd and source is not exact:
                image = None
            if image:
                return str(image)
        nightly = self.variant.get("nightly_required") or self.data["model"].get("nightly_required")
        return f"vllm/vllm-openai{'-rocm' * is_amd}:{'nightly' if nightly else 'latest'}"


def read(document: Document, choices: Choices) -> list[Launch]:
    family, data = _Family(document, choices), document.data
    strategy = str(choices.strategy or data.get("default_strategy") or _STRATEGIES[0])
    family.refuse_what_cannot_run(strategy)
    model = str(family.variant.get("model_id") or data["model"]["model_id"])
    launch = Launch("vllm", [model], document.line(("model",)), image=family.image())
    launch.gpus = [family.machine.gpu]
    launch.notes.append(
        f"Took the variant {family.variant_name} on {family.hardware}, as {strategy}."
    )
    for layer in (*family.layers(strategy), *family.features(strategy, launch.notes)):
        launch.words += map(str, layer.get("extra_args") or ())
        launch.env |= {k: shell.expand(str(v), {}) for k, v in _part(layer, "extra_env").items()}
    for needed in data.get("dependencies") or ():
        kind = "optional dependency" if needed.get("optional") else "dependency"
        launch.notes.append(
            f"Left out the {kind} `{needed.get('command')}`; check that the image has it."
        )
    return [launch]
