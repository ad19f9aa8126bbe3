"""Which waiting calls a principal may see and answer."""

from __future__ import annotations

import json
from dataclasses import asdict

from governed.errors import InputError
from governed.formats.text import inert
from governed.guard import Approval, ApprovalRequest
from governed.guard.approvals import check_answer
from governed.integrations.server.bodies import Waiting
from governed.integrations.web.service import Service
from governed.manifest.manifest import walk
from governed.policy.principal import Principal


async def visible(service: Service, principal: Principal) -> dict[str, Waiting]:
    """By call: their own, and those that they may approve. Other agents may share the state, and aren't shown."""
    ours = {manifest.hash for manifest in walk(service.agent.manifest())}
    found = {}
    for request in await service.runtime.approvals():
        if request.tenant != principal.tenant:
            continue
        may_approve = _may_approve(request, principal)
        if request.manifest in ours and (may_approve or request.requester == principal.id):
            # As text, since a browser would round a large number and hide a mark that reverses what follows.
            shown = {inert(key): inert(json.dumps(each, ensure_ascii=False)) for key, each in request.arguments.items()}
            found[request.call] = Waiting(**asdict(request), shown=shown, may_approve=may_approve)
    return found


def _may_approve(request: ApprovalRequest, principal: Principal) -> bool:
    """Where the policy names nobody, any other user could approve, and so would see everyone's calls."""
    try:
        check_answer(request, Approval(True, principal))
    except InputError:
        return False
    return any(request.required) or principal.attributes.get("approver") is True
