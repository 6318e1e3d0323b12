"""Joins the streams of several rounds into one, without the recall calls in them.

Each event is passed on as it comes. Only those that end a round are held, until it is known to be the last.
"""

from __future__ import annotations

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from ._json import Json


class Stream(ABC):
    def __init__(self, is_recall: Callable[[str], bool]) -> None:
        self.is_recall = is_recall
        self.rounds = 0
        self.shown = 0
        self.begin()

    def begin(self) -> None:
        """Starts a round."""
        self.rounds += 1
        self.reply: Json = {}
        self.held: list[Json] = []
        self.places: dict[int, int] = {}

    def place(self, index: int) -> int:
        """Gives the round's block at `index` the next place in the joined stream."""
        self.places[index] = self.shown
        self.shown += 1
        return self.places[index]

    @abstractmethod
    def feed(self, event: Json) -> Json | None:
        """Adds an event to `reply`, and returns it as the caller is to see it now."""

    @abstractmethod
    def join(self, replies: list[Json]) -> Json:
        """The reply that a caller builds from what it was shown of these."""

    @abstractmethod
    def end(self, joined: Json) -> list[Json]:
        """The held events, made to end the joined reply."""


class AnthropicStream(Stream):
    def begin(self) -> None:
        super().begin()
        self.arguments: dict[int, str] = {}

    def feed(self, event: Json) -> Json | None:
        index = event.get("index", 0)
        match event["type"]:
            case "message_start":
                self.reply = copy.deepcopy(event["message"])
                return event if self.rounds == 1 else None
            case "content_block_start":
                block = copy.deepcopy(event["content_block"])
                self.reply["content"].append(block)
                if block["type"] != "tool_use" or not self.is_recall(block["name"]):
                    self.place(index)
            case "content_block_delta":
                self.extend(index, event["delta"])
            case "content_block_stop":
                if self.arguments.get(index):
                    self.parse_arguments(index)
            case "message_delta" | "message_stop":
                counts = {key: value for key, value in event.get("usage", {}).items() if value is not None}
                self.reply |= {**event.get("delta", {}), "usage": self.reply.get("usage", {}) | counts}
                self.held.append(event)
                return None
            case _:
                return event
        return {**event, "index": self.places[index]} if index in self.places else None

    def extend(self, index: int, delta: Json) -> None:
        block = self.reply["content"][index]
        for key, value in delta.items():
            if key == "partial_json":
                self.arguments[index] = self.arguments.get(index, "") + value
            elif key == "citation":
                block["citations"] = [*(block.get("citations") or []), value]
            elif key != "type":
                block[key] = (block.get(key) or "") + value if isinstance(value, str) else value

    def parse_arguments(self, index: int) -> None:
        try:
            self.reply["content"][index]["input"] = json.loads(self.arguments[index])
        except ValueError:
            pass  # A call that the token limit cut short keeps its empty input.

    def join(self, replies: list[Json]) -> Json:
        return {**replies[-1], "content": [block for reply in replies for block in reply["content"]]}

    def end(self, joined: Json) -> list[Json]:
        def ended(event: Json) -> Json:
            return {
                **event,
                "delta": {**event["delta"], "stop_reason": joined["stop_reason"]},
                "usage": joined["usage"],
            }

        return [ended(event) if event["type"] == "message_delta" else event for event in self.held]


class ChatStream(Stream):
    def begin(self) -> None:
        super().begin()
        self.calls: dict[int, Json] = {}
        self.reply = {"choices": [{"message": {"role": "assistant"}, "finish_reason": None}]}

    def feed(self, event: Json) -> Json | None:
        if event.get("usage"):
            self.reply["usage"] = event["usage"]
        if not event.get("choices"):
            self.held += [event] if event.get("usage") else []
            return None if event.get("usage") else event
        choice, own = event["choices"][0], self.reply["choices"][0]
        if choice.get("index"):
            return event
        delta = dict(choice.get("delta") or {})
        for key in ("content", "refusal", "reasoning_content"):
            if delta.get(key):
                own["message"][key] = own["message"].get(key, "") + delta[key]
        if calls := [shown for call in delta.pop("tool_calls", None) or [] if (shown := self.call(call))]:
            delta["tool_calls"] = calls
        if self.rounds > 1:
            delta.pop("role", None)
        own["message"]["tool_calls"] = list(self.calls.values())
        if choice.get("finish_reason"):
            own["finish_reason"] = choice["finish_reason"]
            self.held.append({**event, "choices": [{**choice, "delta": {}}]})
            event = {key: value for key, value in event.items() if key != "usage"}
        return {**event, "choices": [{**choice, "delta": delta, "finish_reason": None}]} if delta else None

    def call(self, piece: Json) -> Json | None:
        index, function = piece.get("index", 0), piece.get("function") or {}
        if index not in self.calls:
            name = function.get("name") or ""
            self.calls[index] = {"id": piece.get("id"), "type": "function", "function": {"name": name, "arguments": ""}}
            if not self.is_recall(name):
                self.place(index)
        self.calls[index]["function"]["arguments"] += function.get("arguments") or ""
        return {**piece, "index": self.places[index]} if index in self.places else None

    def join(self, replies: list[Json]) -> Json:
        last = replies[-1]["choices"][0]
        content = "".join(reply["choices"][0]["message"].get("content") or "" for reply in replies)
        return {**replies[-1], "choices": [{**last, "message": {**last["message"], "content": content}}]}

    def end(self, joined: Json) -> list[Json]:
        def ended(event: Json) -> Json:
            choices = [
                {**choice, "finish_reason": joined["choices"][0]["finish_reason"]} for choice in event["choices"]
            ]
            return {**event, "choices": choices, **({"usage": joined["usage"]} if event.get("usage") else {})}

        return [ended(event) for event in self.held]


class ResponsesStream(Stream):
    sequence = 0

    def feed(self, event: Json) -> Json | None:
        kind, index = event["type"], event.get("output_index")
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self.reply = event["response"]
            self.held.append(event)
            return None
        if index is None:
            return None if self.rounds > 1 and "response" in event else self.numbered(event)
        item = event["item"] if kind == "response.output_item.added" else None
        if item and (item["type"] != "function_call" or not self.is_recall(item["name"])):
            self.place(index)
        return self.numbered({**event, "output_index": self.places[index]}) if index in self.places else None

    def numbered(self, event: Json) -> Json:
        self.sequence += 1
        return {**event, "sequence_number": self.sequence - 1}

    def join(self, replies: list[Json]) -> Json:
        output = [item for reply in replies for item in reply["output"]]
        # The SDK refuses a stream that ends under another id than it began with.
        return {**replies[-1], "id": replies[0]["id"], "output": output}

    def end(self, joined: Json) -> list[Json]:
        return [self.numbered({**event, "response": joined}) for event in self.held]
