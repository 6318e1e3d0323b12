"""What a wrapped call needs to know of each API's replies, as plain JSON."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from ._json import Json
from ._streams import AnthropicStream, ChatStream, ResponsesStream, Stream


class Api(ABC):
    format: ClassVar[str]
    path: ClassVar[str]
    history: ClassVar[str] = "messages"
    stream: ClassVar[type[Stream]]

    @abstractmethod
    def messages(self, reply: Json) -> list[Json]:
        """What a history gains from a reply."""

    @abstractmethod
    def without_recalls(self, reply: Json, is_recall: Callable[[str], bool]) -> Json: ...

    def said(self, message: Json) -> list[str] | None:
        """The words and call ids of a message from the model; `None` for anyone else's."""
        kind = message.get("type", "")
        if message.get("role") != "assistant" and kind != "reasoning" and not kind.endswith("_call"):
            return None
        content = message.get("content") if kind != "reasoning" else None
        blocks = [{"text": content}] if isinstance(content, str) else content or []
        calls = [block["id"] for block in blocks if block.get("type") == "tool_use"]
        calls += [call["id"] for call in message.get("tool_calls") or []]
        return [*(block.get("text") or "" for block in blocks), *calls, message.get("call_id") or ""]


class Anthropic(Api):
    format = "anthropic"
    path = "/messages"
    stream = AnthropicStream

    def messages(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}]

    def without_recalls(self, reply: Json, is_recall: Callable[[str], bool]) -> Json:
        content = [block for block in reply["content"] if block["type"] != "tool_use" or not is_recall(block["name"])]
        ends = reply.get("stop_reason") == "tool_use" and all(block["type"] != "tool_use" for block in content)
        return {**reply, "content": content, "stop_reason": "end_turn" if ends else reply.get("stop_reason")}


class Chat(Api):
    format = "openai-chat"
    path = "/chat/completions"
    stream = ChatStream

    def messages(self, reply: Json) -> list[Json]:
        message = reply["choices"][0]["message"]
        return [{key: value for key, value in message.items() if value and key != "annotations"}]

    def without_recalls(self, reply: Json, is_recall: Callable[[str], bool]) -> Json:
        def cleaned(choice: Json) -> Json:
            calls = choice["message"].get("tool_calls") or []
            kept = [call for call in calls if not is_recall(call.get("function", {}).get("name", ""))]
            if len(kept) == len(calls):
                return choice
            message = {**choice["message"], "tool_calls": kept or None}
            return {**choice, "message": message, "finish_reason": choice["finish_reason"] if kept else "stop"}

        return {**reply, "choices": [cleaned(choice) for choice in reply["choices"]]}


class Responses(Api):
    format = "openai-responses"
    path = "/responses"
    history = "input"
    stream = ResponsesStream

    def messages(self, reply: Json) -> list[Json]:
        return list(reply["output"])

    def without_recalls(self, reply: Json, is_recall: Callable[[str], bool]) -> Json:
        output = [item for item in reply["output"] if item["type"] != "function_call" or not is_recall(item["name"])]
        return {**reply, "output": output}


APIS: list[Api] = [Anthropic(), Chat(), Responses()]


def summed(first: Any, second: Any) -> Any:
    """Two usage objects added up, at any depth."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: summed(first.get(key), second.get(key)) for key in first | second}
    if type(first) is int and type(second) is int:
        return first + second
    return first if second is None else second
