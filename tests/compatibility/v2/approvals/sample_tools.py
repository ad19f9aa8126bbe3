from governed import tool


@tool(risk="high")
def refund(amount: int) -> str:
    """Refund the customer."""
    return f"Refunded {amount}."
