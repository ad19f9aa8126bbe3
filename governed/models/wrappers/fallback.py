"""Asking again, and asking another model. Both happen only before any output, which can't be taken back."""

from __future__ import annotations

import logging
import random
from asyncio import sleep
from dataclasses import replace
from typing import Literal

from governed.errors import ModelError
from governed.models.http.failures import LONGEST_WAIT, ProviderError
from governed.models.model import Model, Reply, Request, Wrapper, attempt

_FIRST_WAIT = 0.5  # seconds


class Retrying(Wrapper):
    """Waits as long as the provider asks, or else twice as long each time. Jitter keeps many runs out of step."""

    def __init__(self, model: Model, retries: int) -> None:
        super().__init__(model)
        self._retries = retries

    async def respond(self, request: Request) -> Reply:
        backoff = _FIRST_WAIT
        for _ in range(self._retries):
            try:
                return await attempt(self._models[0], request)
            except ProviderError as error:
                if error.after_output or not error.transient:
                    raise
                wait = (error.wait or 0) + backoff * random.uniform(0.5, 1)
            await sleep(min(wait, LONGEST_WAIT))
            backoff *= 2
        return await attempt(self._models[0], request)


class Fallback(Wrapper):
    """Asks each model in turn, until one answers. Every one of them is in the manifest."""

    async def respond(self, request: Request) -> Reply:
        has_output = False

        def on_delta(channel: Literal["text", "reasoning"], text: str) -> None:
            nonlocal has_output
            has_output = True
            if request.on_delta:
                request.on_delta(channel, text)

        failures: list[ModelError] = []
        for model in self._models:
            try:
                return await attempt(model, replace(request, on_delta=on_delta))
            except ModelError as error:
                if has_output or (isinstance(error, ProviderError) and error.after_output):
                    raise
                logging.getLogger("governed").info("a model failed: %s", error.message)
                failures.append(error)
        raise ModelError(f"no model answered: {'; '.join(each.message for each in failures)}", failures[0].advice)
