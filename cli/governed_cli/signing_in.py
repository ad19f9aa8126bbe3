"""Who may call a command that serves: a company's OpenID provider, or people made up for a first try."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from governed_cli.agents import Command
from governed_cli.output import note

if TYPE_CHECKING:
    from governed import Agent, Principal
    from governed.integrations.web.oidc import Oidc

_SECRET_VARIABLE = "GOVERNED_OIDC_CLIENT_SECRET"
_SETTINGS = ("issuer", "audience", "client_id", "claim", "tenant_claim", "id_claim", "scope")


def oidc_options(command: Command) -> Command:
    for option in (
        click.option("--oidc-scope", metavar="NAME", multiple=True, help="To ask for. Default: openid and profile."),
        click.option("--oidc-id-claim", metavar="CLAIM", help="That holds a person's id. Default: sub."),
        click.option("--oidc-tenant-claim", metavar="CLAIM", help="That holds their tenant."),
        click.option("--oidc-claim", metavar="ATTRIBUTE[=CLAIM]", multiple=True, help="A claim that rules may test."),
        click.option("--oidc-client-id", metavar="ID", help=f"Of the approver's page. A secret: {_SECRET_VARIABLE}."),
        click.option("--oidc-audience", metavar="NAME", help="That the provider's access tokens must name."),
        click.option("--oidc-issuer", metavar="URL", help="Take the tokens of this OpenID provider."),
    ):
        command = option(command)
    return command


def oidc_from(options: dict[str, Any]) -> Oidc | None:
    """Takes its own options out of `options`."""
    given = {name: value for name in _SETTINGS if (value := options.pop(f"oidc_{name}"))}
    if not given:
        return None
    if "issuer" not in given:
        raise click.UsageError(f"--oidc-{next(iter(given)).replace('_', '-')} needs --oidc-issuer.")
    from governed.integrations.web.oidc import Oidc

    pairs = (each.partition("=") for each in given.pop("claim", ()))
    attributes = {name: claim or name for name, _, claim in pairs}
    if "scope" in given:
        given["scopes"] = given.pop("scope")
    return Oidc(**given, attributes=attributes, client_secret=os.environ.get(_SECRET_VARIABLE) or None)


def trial_principals(agent: Agent[Any, Any]) -> list[Principal]:
    """A user, and as many approvers as any call takes, each with all the attributes that the policy asks of one."""
    from governed import Principal
    from governed.manifest.manifest import rulebook_of, walk
    from governed.policy.approvers import for_requester, named_attributes, needs_of

    books = [rulebook_of(manifest) for manifest in walk(agent.manifest())]
    tools = [
        book.rules(name, tool) for book in books for name, skill in book.spec.skills.items() for tool in skill.tools
    ]
    by_tool = [[need for need in needs_of(rules.asking, rules.layers) if not need.confirm] for rules in tools]
    needs = [need for each in by_tool for need in each]
    own = {name: ["trial"] for name in named_attributes(needs)}
    attributes: dict[str, Any] = {}
    for by in (by for need in needs for by in for_requester(need, own).by):
        for name, values in by.items():
            attributes.setdefault(name, []).extend(values)
    if "id" in attributes:
        note("The policy names its approvers by id, so no token here can approve. List them with --principals.")
    most = max([1, *(sum(need.count for need in each) for each in by_tool)])
    names = ["approver", *(f"approver-{number}" for number in range(2, most + 1))]
    return [Principal("user", own), *(Principal(name, attributes | {"approver": True}) for name in names)]
