"""Proves that an engine gives right answers."""

import json
import math
import time
from typing import Any

from . import questions
from .client import Client, Refused
from .config import Config, Fault
from .log import Log

_UNSUPPORTED = (400, 404, 405, 501)
_WRONG = "Check the checkpoint, serving.kvCacheDtype, speculation and the backends in args"


def _wrong(what: str, answer: str, fix: str = _WRONG) -> Fault:
    return Fault("WrongAnswer", f"{what}: {answer[:120]!a} -- {fix}.")


class Checks:
    def __init__(self, config: Config, client: Client, log: Log) -> None:
        self._config, self._client, self._log = config, client, log
        self._notes: list[str] = []
        self._context: int | None = None
        self._has_chat = self._completes = True

    def run(self) -> dict[str, Any]:
        """The report, or a Fault."""
        report: dict[str, Any] = {"notes": self._notes}
        try:
            report["acceptLength"] = self._check_all()
        except Fault as fault:
            if self._config.gates:
                raise
            report["fault"] = {"reason": fault.reason, "message": str(fault)[:650]}
            self._notes.append(f"Not fit to serve: {fault}")
        return report | {"hasChat": self._has_chat}

    def _check_all(self) -> float | None:
        config, accept_length = self._config, None
        self._client.text("/health")
        self._check_listing()
        if not config.default_checks:
            self._notes.append("The default checks are off, so the answers are unproved.")
        elif self._generates():
            self._check_known_answers()
            self._check_replies()
            accept_length = self._check_drafting() if config.speculation else None
        else:
            self._check_embeddings()
        for prompt, expected in config.prompts:
            answer = self._reply(config.model, prompt, 1024)
            if expected.casefold() not in answer.casefold():
                what = f"The answer to {prompt[:80]!r} lacks {expected[:80]!r}"
                raise _wrong(what, answer, "Correct checks.prompts, or the model's settings")
        if config.tool_call:
            self._check_tool_call()
        if config.image:
            self._check_picture()
        self._note_capacity()
        return accept_length

    def _check_listing(self) -> None:
        listed = {card["id"]: card for card in self._client.json("/v1/models")["data"]}
        if self._config.model not in listed:
            raise _wrong(f"{self._config.model} is not listed", ", ".join(listed), "Check image")
        self._context = listed[self._config.model].get("max_model_len")
        if absent := [name for name in self._config.adapters if name not in listed]:
            message = f"The engine has not loaded {', '.join(absent)} -- Check adapters."
            raise Fault("AdapterNotServed", message)

    def _request(self, path: str, model: str, tokens: int, **fields: Any) -> Any:
        tokens = min(tokens, (self._context or 2 * tokens) // 2)
        return self._client.json(
            path, {"model": model, "max_tokens": tokens, "temperature": 0, **fields}
        )

    def _complete(self, model: str, prompt: str, tokens: int) -> str:
        answer = self._request("/v1/completions", model, tokens, prompt=prompt)
        return str(answer["choices"][0]["text"])

    def _chat(self, model: str, content: Any, tokens: int, **fields: Any) -> Any:
        messages = [{"role": "user", "content": content}]
        answer = self._request("/v1/chat/completions", model, tokens, messages=messages, **fields)
        return answer["choices"][0]["message"]

    def _reply(self, model: str, prompt: str, tokens: int) -> str:
        """By chat where the model has a template."""
        if self._has_chat:
            try:
                return _said(self._chat(model, prompt, tokens))
            except Refused as refusal:
                if "chat template" not in refusal.body.replace("_", " ").lower():
                    raise
                self._has_chat = False
                self._notes.append("The model has no chat template, so only completions work.")
        return self._complete(model, prompt, tokens)

    def _generates(self) -> bool:
        try:
            if self._config.model_info:
                return bool(self._client.json(self._config.model_info).get("is_generation", True))
            self._complete(self._config.model, "Hello", 1)
        except Refused as refusal:
            if refusal.status not in _UNSUPPORTED:
                raise
            return self._config.model_info is not None
        return True

    def _check_known_answers(self) -> None:
        model, wrong, right = self._config.model, [], 0
        for prompt, expected in questions.KNOWN_ANSWERS:
            answer = self._complete(model, prompt, 12)
            if questions.contains(answer, expected):
                right += 1
            else:
                wrong.append((prompt, expected, answer))
            if right == questions.ANSWERS_NEEDED:
                return
        # Some chat models continue nothing outside their template.
        self._completes, misses = False, 0
        for prompt, expected, _ in wrong:
            answer = self._reply(model, f"Continue this with five more items: {prompt}", 256)
            is_right = questions.contains(answer, expected)
            right, misses = right + is_right, misses + (not is_right)
            if right == questions.ANSWERS_NEEDED:
                return
            if misses == questions.CHAT_MISSES or questions.is_garbage(answer):
                break
        prompt, _, answer = wrong[0]
        count = f"{right} of {len(questions.KNOWN_ANSWERS)} known answers were right"
        raise _wrong(f"{count}; {prompt!r} went on", answer)

    def _check_replies(self) -> None:
        reply = self._reply(self._config.model, questions.GREETING, 24)
        if questions.is_garbage(reply):
            raise _wrong("The reply to a greeting is garbage", reply)
        if self._has_chat and not reply.strip():
            # A reasoning parser may hold the first tokens back, and a base model may say nothing.
            self._notes.append("The reply to a greeting was empty. Check the chat template.")
        for name, model in self._config.adapters.items():
            try:
                reply = self._reply(model, questions.GREETING, 24)
            except Refused as refusal:
                raise Fault("AdapterNotServed", f"{name}: {refusal} -- Check adapters.") from None
            if questions.is_garbage(reply):
                raise _wrong(f"The adapter {name} replies with garbage", reply, "Check adapters")

    def _generate_with_drafts(self) -> int:
        """How many tokens came after the answers' first, which are never drafted."""
        model, generated, right, text = self._config.model, 0, 0, ""
        for prompt, expected in questions.PREDICTABLE:
            if self._completes:
                answer = self._request("/v1/completions", model, 32, prompt=prompt)
                text = answer["choices"][0]["text"]
                right += questions.contains(text, expected)
            else:
                messages = [{"role": "user", "content": f"Repeat this: {prompt}"}]
                answer = self._request("/v1/chat/completions", model, 32, messages=messages)
                text = _said(answer["choices"][0]["message"])
            if questions.is_garbage(text):
                raise _wrong("With drafts, the answer is garbage", text)
            generated += answer["usage"]["completion_tokens"] - 1
        if self._completes and not right:
            raise _wrong("With drafts, no repeated pattern was continued", text)
        return generated

    def _check_drafting(self) -> float | None:
        """The measured acceptance length."""
        names, before = self._config.metrics, self._client.counters()
        generated = self._generate_with_drafts()
        for _ in range(10):  # counters can trail the answers
            after = self._client.counters()
            gained = {
                key: after.get(n or "", 0) - before.get(n or "", 0) for key, n in names.items()
            }
            if gained["generated"] >= generated:
                break
            time.sleep(0.5)
        drafts = gained["drafts"]
        if not gained["generated"] or not (drafts or self._config.has_counters):
            self._notes.append("The engine shows no counters, so speculation is unmeasured.")
            return None
        accepted = gained["accepted"] if names["accepted"] else generated - drafts
        if drafts and accepted > 0:
            return round(1 + accepted / drafts, 2)
        if str(self._config.speculation).startswith(("ngram", "suffix")):
            return None  # these draft only what they have seen
        found = f"accepted none of its {drafts:.0f} drafts" if drafts else "drafted nothing"
        fix = "Use a checkpoint whose draft weights load, or set speculation.tokens to 0"
        raise Fault("NotDrafting", f"The engine {found} in {generated} tokens -- {fix}.")

    def _check_embeddings(self) -> None:
        body = {"model": self._config.model, "input": ["A cat sleeps.", "Taxes rose in May."]}
        try:
            first, second = (
                d["embedding"] for d in self._client.json("/v1/embeddings", body)["data"]
            )
        except Refused:
            self._notes.append("The model generates no text; only its listing was checked.")
            return
        numbers = [*first, *second] if isinstance(first, list) else [first, second]
        if first == second or not all(
            isinstance(n, (int, float)) and math.isfinite(n) for n in numbers
        ):
            raise _wrong("The embeddings are equal or not finite", str(first))
        self._notes.append("The model generates no text; only its embeddings' form was checked.")

    def _check_tool_call(self) -> None:
        message = self._chat(
            self._config.model, questions.TOOL_QUESTION, 1024, tools=[questions.TOOL]
        )
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        if not any(c["name"] == "get_weather" and "paris" in c["arguments"].lower() for c in calls):
            fix = "Check serving.toolCallParser and serving.chatTemplate"
            raise _wrong(
                "The model made no parsed tool call", json.dumps(calls or _said(message)), fix
            )

    def _check_picture(self) -> None:
        content = [
            {"type": "text", "text": questions.PICTURE_QUESTION},
            {"type": "image_url", "image_url": {"url": questions.picture()}},
        ]
        answer = _said(self._chat(self._config.model, content, 1024))
        if not questions.contains(answer, questions.PICTURE_COLOUR):
            raise _wrong("A red picture was called", answer, "Check serving.textOnly and the model")

    def _note_capacity(self) -> None:
        config = self._config
        pool = self._log.find(config.token_capacity) if config.token_capacity else None
        served = min(filter(None, (self._context, pool and int(pool[1]))), default=None)
        wanted = config.context or self._context
        if served and wanted and served < wanted:
            self._notes.append(
                f"The engine serves {served} tokens of context, not {wanted}."
                " Raise serving.memoryFraction, or lower serving.contextLength."
            )
        if fewer := self._log.find(config.fewer_sequences) if config.fewer_sequences else None:
            self._notes.append(f"Fewer sequences than serving.maxSequences: {fewer[0][:200]}")


def _said(message: dict[str, Any]) -> str:
    """A thinking model may spend all its tokens before the answer."""
    parts = (message.get(key) for key in ("content", "reasoning_content", "reasoning"))
    return next((str(part) for part in parts if part and str(part).strip()), "")
