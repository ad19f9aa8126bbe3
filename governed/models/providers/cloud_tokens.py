"""Tokens from the makers' own sign-in libraries, which find the credentials and renew a token before it expires."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from governed.errors import missing_extra
from governed.models.http.failures import ProviderError

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class EntraToken:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._provider: Callable[[], str] | None = None

    async def __call__(self) -> str:
        return await asyncio.to_thread(self._current)

    def _current(self) -> str:
        try:
            from azure.core.exceptions import AzureError
            from azure.identity import DefaultAzureCredential, get_bearer_token_provider
        except ImportError:
            raise ProviderError(missing_extra("azure", "signing in to Azure").message) from None
        try:
            with self._mutex:
                self._provider = self._provider or get_bearer_token_provider(DefaultAzureCredential(), _AZURE_SCOPE)
                return self._provider()
        except (AzureError, ValueError) as error:
            advice = "Run `az login`, give the host a managed identity, or name a key's variable in `api_key_env`."
            raise ProviderError(f"Entra ID gave no token ({type(error).__name__})", advice) from None


class GoogleToken:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._credentials: Any = None

    async def __call__(self) -> str:
        return await asyncio.to_thread(self._current)

    def _current(self) -> str:
        try:
            import google.auth
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
        except ImportError:
            raise ProviderError(missing_extra("vertex", "signing in to Vertex").message) from None
        try:
            with self._mutex:
                self._credentials = self._credentials or google.auth.default([_GOOGLE_SCOPE])[0]
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
                return str(self._credentials.token)
        except GoogleAuthError as error:
            advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
            raise ProviderError(f"Google gave no token ({type(error).__name__})", advice) from None
