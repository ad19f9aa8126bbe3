"""Sets up what a run tree needs for business rules. It is imported only for an agent that has some."""

from __future__ import annotations

from governed.agent.definition import CompiledAgent
from governed.guard.business.business_state import RememberedCall
from governed.guard.business.earlier_calls import EarlierCalls
from governed.guard.business.inquiry import TreeBusiness
from governed.policy.business.business_rules import earlier_tools
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import CallFinished
from governed.runtime.state.store import Store, ThreadKey


def business_for(agent: CompiledAgent, store: Store, thread: ThreadKey | None, history: JournalState) -> TreeBusiness:
    declarers = {layer: (each.rulebook, each.tools) for each in agent.walk() for layer in each.rulebook.all_layers()}
    finished = (row for row in history.rows if isinstance(row, CallFinished))
    journalled = [RememberedCall(row.call, row.tool, row.remembered) for row in finished if row.remembered]
    earlier = EarlierCalls(earlier_tools(declarers), store.thread_calls, thread, history.root, journalled)
    return TreeBusiness(store, earlier, declarers)
