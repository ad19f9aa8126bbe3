"""What `runtime.stream` yields and listeners receive."""

from governed.agent.run_events import (
    Cancelled,
    Completed,
    Ended,
    Event,
    Failed,
    PartialOutput,
    Paused,
    ReasoningDelta,
    Started,
    StepFinished,
    StepStarted,
    Terminated,
    TextDelta,
    ToolDenied,
    ToolFinished,
    ToolRequested,
)

__all__ = [
    "Cancelled",
    "Completed",
    "Ended",
    "Event",
    "Failed",
    "PartialOutput",
    "Paused",
    "ReasoningDelta",
    "Started",
    "StepFinished",
    "StepStarted",
    "Terminated",
    "TextDelta",
    "ToolDenied",
    "ToolFinished",
    "ToolRequested",
]
