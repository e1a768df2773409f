"""Checks of a recipe's variables, files and chat template."""

from collections.abc import Iterator
from functools import lru_cache

from modelrecipe.api.base import Json
from modelrecipe.api.findings import Finding, Path, error, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.validation import nearest
from modelrecipe.api.worker import Serving, Worker
from modelrecipe.engines.base import Values
from modelrecipe.resolve.pasted import pasted

FILES_MOUNT = "/files"
MAX_FILE_BYTES = 512 * 1024

_INLINE_TEMPLATE = "inline-chat-template.jinja"
_TEMPLATE: Path = ("serving", "chatTemplate")
SECRET_VARIABLES = {
    "HF_TOKEN": "tokenSecret",
    "HUGGING_FACE_HUB_TOKEN": "tokenSecret",
    "VLLM_API_KEY": "apiKeySecret",
}


def mounted(worker: Worker) -> tuple[Serving, Json]:
    """The files to mount, and `serving` with the chat template as a path."""
    serving, files = worker.serving or Serving(), dict(worker.files or {})
    template = serving.chat_template
    if template and ("{{" in template or "{%" in template):
        files[_INLINE_TEMPLATE], template = template, _INLINE_TEMPLATE
    if template in files:
        serving = serving.model_copy(update={"chat_template": f"{FILES_MOUNT}/{template}"})
    return serving, files


def file_findings(serving: Serving, files: Json) -> Iterator[Finding]:
    size = sum(len(text.encode()) for text in files.values() if isinstance(text, str))
    if size > MAX_FILE_BYTES:
        message = f"inline files hold {size} bytes, and the limit is {MAX_FILE_BYTES}"
        yield error(Reason.INVALID_FIELD, ("files",), message, "Move some to a ConfigMap")
        return
    template = serving.chat_template or ""
    name = template.removeprefix(f"{FILES_MOUNT}/")
    if name not in files and (name != template or ("/" not in name and name.endswith(".jinja"))):
        match = nearest(name, files)
        fix = f"Did you mean {match}" if match else "Add it to files"
        yield error(Reason.INVALID_CHAT_TEMPLATE, _TEMPLATE, f"files has no {name}", fix)
    is_jinja = isinstance(files.get(name), str) and not name.endswith(".json")
    if is_jinja and (problem := _syntax_error(files[name])):
        path = _TEMPLATE if name == _INLINE_TEMPLATE else ("files", name)
        message = f"the chat template does not parse: {problem}"
        yield error(Reason.INVALID_CHAT_TEMPLATE, path, message, "Correct its Jinja")


@lru_cache(maxsize=32)
def _syntax_error(template: str) -> str | None:
    """Parses only: nothing of the template runs."""
    import jinja2.ext  # here, since most recipes have no template and it is slow to import

    class Generation(jinja2.ext.Extension):
        """The block with which Transformers marks the assistant's tokens."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    try:
        jinja2.Environment(extensions=[jinja2.ext.loopcontrols, Generation]).parse(template)
    except jinja2.TemplateSyntaxError as invalid:
        return f"{(invalid.message or '').rstrip('.')} (its line {invalid.lineno})"
    except RecursionError:
        return "it is nested too deeply"
    return None


def offline_findings(values: Values) -> Iterator[Finding]:
    for dest in ("tokenizer", "tokenizer_path", "hf_config_path"):
        if not str(values.get(dest, "/")).startswith("/"):
            message = "workers cannot reach the Hub, so this repository would not load"
            fix = "Put its files in `files`, and give /files here"
            yield warning(Reason.INVALID_VALUE, ("args", dest.replace("_", "-")), message, fix)


def variable_findings(root: Path, variables: Json) -> Iterator[Finding]:
    for name, value in variables.items():
        path = (*root, name)
        if name in SECRET_VARIABLES and not isinstance(value, dict):
            message = "a secret here would show in the pod's spec"
            yield error(Reason.SECRET_IN_RECIPE, path, message, f"Use {SECRET_VARIABLES[name]}")
        elif name == "SGLANG_SIMULATE_ACC_LEN" and not str(value).startswith("-"):
            message = "simulated acceptance makes the engine's answers wrong"
            fix = "Remove it from a recipe that serves"
            yield error(Reason.SIMULATED_ACCEPTANCE, path, message, fix)
        elif name == "VLLM_SERVER_DEV_MODE":
            message = "this opens routes that change the running model"
            yield warning(Reason.INVALID_VALUE, path, message, "Remove it")
        elif finding := pasted(path, value):
            yield finding
