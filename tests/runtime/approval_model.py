"""Two hosts that share a state, random events on them, and a model of what each event should do to a refund."""

from contextlib import suppress
from dataclasses import dataclass, field

from governed import Ledger, Runtime, limits
from governed.errors import InputError
from governed.ledger.entry import time_text
from governed.ledger.records import ApprovalRecord, ToolDecided
from tests.runtime.shop import ANA, FAY, FLO, FRED, refunds, shop

HOSTS = ["a", "b"]  # each is the folder of its ledger


class Killed(BaseException):
    """Strikes just before an entry is written, and so between a step's storing and its recording."""


@dataclass
class ModelCall:
    id: str
    run: str
    lapses: float
    approvers: set = field(default_factory=set)
    end: str = ""  # if it must never run
    ended: float = 0
    may_be_taken: bool = False  # by a run, which a kill may have cut short

    @property
    def is_approved(self):
        return len(self.approvers) == 3

    @property
    def is_live(self):
        return not self.end and self.id not in refunds()

    @property
    def is_waiting(self):
        return self.is_live and not self.is_approved

    def has_room_for(self, person):
        return person.id not in self.approvers and (person is ANA or len(self.approvers - {"ana"}) < 2)


class World:
    """Each event first moves the model, and then the hosts. `clock` is a list that holds the time."""

    def __init__(self, state, chance, clock):
        self.calls = []
        self.answers = set()  # each approval that should count: its call, its person and its time
        self._state, self._chance, self._clock = state, chance, clock
        self._hosts = {name: self._started(name) for name in HOSTS}
        self._agent = shop()
        self._entries_to_live = 0  # or 0 for no kill

    def dying(self, write):
        def write_or_die(recorder, record):
            if self._entries_to_live and isinstance(record, ApprovalRecord | ToolDecided):
                self._entries_to_live -= 1
                if not self._entries_to_live:
                    raise Killed
            return write(recorder, record)

        return write_or_die

    async def step(self):
        self._pass(1)
        chance, name = self._chance, self._chance.choice(HOSTS)
        live = [call for call in self.calls if call.is_live]
        if not live or chance.random() < 0.05:
            await self._ask(self._hosts[name])
            return
        others = [self._reject, self._withdraw, self._wait, self._deploy, self._restart]
        event = chance.choice([self._approve] * 12 + [self._resume] * 3 + others)
        call = chance.choice([live[0]] * 4 + self.calls)
        self._entries_to_live = chance.choice([0, 0, 0, 1, 2, 3])
        try:
            with suppress(InputError):
                await event(self._hosts[name], call, chance.choice([ANA, FAY, FRED, FLO]))
        except Killed:
            await self._hosts[name].aclose()
            self._hosts[name] = self._started(name)
        self._entries_to_live = 0

    async def settle(self):
        for call in self.calls:
            with suppress(InputError):
                await self._hosts["a"].resume(self._agent, call.run)
        for host in self._hosts.values():
            await host.aclose()

    async def _ask(self, host):
        [request] = (await host.run(self._agent, "Go", principal=ANA)).approvals
        self.calls.append(ModelCall(request.call, request.run, request.expires))

    async def _approve(self, host, call, person):
        if call.is_waiting and call.has_room_for(person):
            call.approvers.add(person.id)
            self.answers.add((call.id, person.id, time_text(self._clock[0])))
            if call.is_approved:
                call.lapses = self._clock[0] + limits.APPROVAL_SECONDS
        await host.approve(call.id, by=person)

    async def _reject(self, host, call, person):
        if call.is_waiting:
            call.end, call.ended = "rejected", self._clock[0]
        await host.reject(call.id, by=person)

    async def _withdraw(self, host, call, _):
        if call.may_be_taken:
            return
        if call.is_live:
            call.end, call.ended = "withdrawn", self._clock[0]
        await host.withdraw(call.id, by=ANA)

    async def _resume(self, host, call, _):
        call.may_be_taken |= call.is_approved
        await host.resume(self._agent, call.run)

    async def _wait(self, *_):
        if not any(call.is_live and call.may_be_taken for call in self.calls):
            self._pass(40 * 3_600)

    async def _deploy(self, *_):
        self._agent = shop(f"Prompt {self._clock[0]}")

    async def _restart(self, *_):
        raise Killed

    def _pass(self, seconds):
        self._clock[0] += seconds
        for call in self.calls:
            if call.is_live and self._clock[0] > call.lapses:
                call.end, call.ended = "expired", call.lapses

    def _started(self, name):
        return Runtime(state=self._state, ledger=Ledger(name, sync="os"), carry_over=True)
