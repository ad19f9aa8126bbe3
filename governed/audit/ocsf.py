"""Each entry as an event of OCSF's class API Activity (https://schema.ocsf.io/1.4.0/classes/api_activity)."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from governed.audit.entry_stream import Entry
from governed.audit.export import summary
from governed.audit.queries import recorded_arguments
from governed.ledger.records import (
    ApprovalDecided,
    HaltLifted,
    HaltSet,
    LedgerAdopted,
    LimitReleased,
    LookupDecided,
    ModelCalled,
    Record,
    RunFinished,
    ToolDecided,
    ToolEnded,
    ToolLate,
)

OCSF_VERSION = "1.4.0"
Event = dict[str, Any]

_API_ACTIVITY, _OTHER = 6003, 99
_CLASS = {"category_uid": 6, "category_name": "Application Activity", "class_uid": _API_ACTIVITY}
_INFORMATIONAL = {"severity_id": 1, "severity": "Informational"}
_LOW = {"severity_id": 2, "severity": "Low"}
_MEDIUM = {"severity_id": 3, "severity": "Medium"}
_HIGH = {"severity_id": 4, "severity": "High"}
_ALLOWED, _DENIED = {"action_id": 1, "action": "Allowed"}, {"action_id": 2, "action": "Denied"}
_VERDICTS: dict[str, Event] = {
    "allow": {**_ALLOWED, "disposition_id": 1, "disposition": "Allowed"},
    "deny": {**_DENIED, "disposition_id": 2, "disposition": "Blocked", **_MEDIUM},
    "ask": {"action_id": _OTHER, "action": "Asked", "disposition_id": 14, "disposition": "Delayed", **_LOW},
    "approve": {**_ALLOWED, "disposition_id": 8, "disposition": "Approved"},
    "reject": {**_DENIED, "disposition_id": 25, "disposition": "Rejected", **_LOW},
    "invalid": {**_DENIED, "disposition_id": 26, "disposition": "Unauthorized", **_MEDIUM},
}
_STATUSES: dict[str, Event] = {
    **{name: {"status_id": 1, "status": "Success"} for name in ("ok", "completed")},
    **{name: {"status_id": 2, "status": "Failure", **_LOW} for name in ("error", "failed")},
    "unknown": {"status_id": 0, "status": "Unknown", **_MEDIUM},
}
_MAPPED = {"seq", "prev", "time", "type", "hash", "mac", "run", "agent", "principal", "tenant", "facts", "frontier"}


def as_event(entry: Entry, record: Record | None, origin: str) -> Event:
    """The entry should have its run's `agent`, `principal` and `tenant`. What has no place stands under `unmapped`."""
    kind = str(entry.get("type"))
    metadata = {
        "version": OCSF_VERSION,
        "product": {"name": "Governed", "vendor_name": "Governed"},
        "profiles": ["security_control"],
        "uid": entry["hash"],
        "sequence": entry["seq"],
        "log_name": origin,
        "event_code": kind,
        "original_time": _text(entry.get("time")),
        "correlation_uid": _text(entry.get("run")),
        "tenant_uid": _text(entry.get("tenant")),
    }
    person = _person(entry, record)
    actor = {"app_name": _text(entry.get("agent")) or "Governed", "user": person and {"uid": person}}
    call = _text(entry.get("call"))
    event = {
        **_CLASS,
        "class_name": "API Activity",
        "activity_id": _OTHER,
        "activity_name": kind,
        "type_uid": _API_ACTIVITY * 100 + _OTHER,
        "time": _milliseconds(entry.get("time")),
        "message": summary(entry, record),
        **_INFORMATIONAL,
        "metadata": _filled(metadata),
        "actor": _filled(actor),
        "src_endpoint": {"name": origin.rpartition("/")[0] or origin, "uid": origin},
        "api": _filled({"operation": _text(entry.get("tool")) or kind, "request": call and {"uid": call}}),
        "unmapped": {name: value for name, value in entry.items() if name not in _MAPPED},
    }
    return event | _particulars(record)


def _particulars(record: Record | None) -> Event:
    match record:
        case ToolDecided() | LookupDecided():
            found = _VERDICTS[record.verdict] | {"policy": {"uid": record.manifest, "name": record.rule}}
            arguments = recorded_arguments(record) if isinstance(record, ToolDecided) else {}
            resources = [{"type": name, "name": value} for name, values in arguments.items() for value in values]
            return found | _filled({"resources": resources})
        case ApprovalDecided():
            return _VERDICTS.get(record.decision, {})
        case ToolEnded() | ToolLate() | RunFinished():
            return _STATUSES.get(record.status, {"status_id": _OTHER, "status": record.status})
        case ModelCalled():
            return _STATUSES["error" if record.error else "ok"] | {"dst_endpoint": {"name": record.endpoint}}
        case HaltSet() | LedgerAdopted() | None:
            return _HIGH
        case HaltLifted() | LimitReleased():
            return _MEDIUM
    return {}


def _person(entry: Entry, record: Record | None) -> str | None:
    """Who did it: an approver or an operator, and otherwise the person whom the run is for."""
    if isinstance(record, ApprovalDecided):
        return record.approver
    return _text(entry.get("by") or entry.get("requester") or ("run" in entry and entry.get("principal")))


def _milliseconds(time: object) -> int:
    try:
        return int(datetime.fromisoformat(str(time)).timestamp() * 1000)
    except (ValueError, OverflowError):
        return 0


def _text(value: object) -> str | None:
    return str(value) if value else None


def _filled(fields: Event) -> Event:
    return {name: value for name, value in fields.items() if value or value == 0}
