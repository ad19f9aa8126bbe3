from governed import tool


@tool(idempotent=True)
def get_order(order_id: str) -> dict:
    """Find an order."""
    return {"customer": "c-9", "status": "delivered"}


@tool
def identify() -> str:
    """Say who the customer is."""
    return "c-9"


@tool
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return "done"
