"""Signs requests to Bedrock, with the credentials that botocore finds as it does for any AWS client."""

from __future__ import annotations

import asyncio
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from governed.models.http.failures import ProviderError

_ADVICE = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a Bedrock key in `api_key_env`."


class AwsSigner:
    advice = "Check that these AWS credentials may use the model in this `region`."

    def __init__(self, region: str) -> None:
        self._region = region
        self._credentials: Any = None  # botocore renews those that expire

    async def signed(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        return await asyncio.to_thread(self._sign, url, headers, body)  # fetching credentials blocks

    def _sign(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        try:
            self._credentials = self._credentials or Session().get_credentials()
            credentials = self._credentials and self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise ProviderError(f"the AWS credentials can't be loaded ({type(error).__name__})", _ADVICE) from None
        if not credentials:
            raise ProviderError("Bedrock needs AWS credentials, and there are none", _ADVICE)
        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(credentials, "bedrock", self._region).add_auth(request)
        return dict(request.headers.items())
