# A shop's rules about tool calls. Its tools check nothing: this file is all that holds them.
# The rules are those of τ²-bench's retail domain (Sierra Research, MIT licence). docs/business-rules.md has the table.
version: 1

lookups:
  order: {tool: get_order_details, parameters: [order_id], record: [status]}
  product: {tool: get_product_details, parameters: [product_id]}
  user: {tool: get_user_details, parameters: [user_id]}
  by_email: {tool: find_user_id_by_email, parameters: [email]}
  by_name: {tool: find_user_id_by_name_zip, parameters: [first_name, last_name, zip]}

tools:
  # Who the customer is. The rule under the broadest pattern is checked first, and a tool's own last.
  find_user_id_by_email:
    let: &customer
      found: earlier.find_user_id_by_email + earlier.find_user_id_by_name_zip
      customer: found[0].result
    require:
      - {that: 'size(found) == 0 || by_email(args.email) == customer', say: &one Help one customer in a conversation.}
  find_user_id_by_name_zip:
    let: *customer
    require:
      - {that: 'size(found) == 0 || by_name(args.first_name, args.last_name, args.zip) == customer', say: *one}
  "*_details":
    let: *customer
    require:
      - &identified {that: 'size(found) > 0', say: Identify the customer first.}
  "*_user_*s":  # get_user_details and modify_user_address
    let: *customer
    require:
      - *identified
      - {that: 'args.user_id == customer', say: That profile is someone else's.}
  "*_order*":
    let: *customer
    lock: {order: args.order_id}
    require:
      - *identified
      - {that: 'order(args.order_id).user_id == customer', say: That order is someone else's.}

  # Pending orders.
  "*_pending_order*":
    confirm: true
    require:
      - {that: 'order(args.order_id).status == "pending"', say: The order isn't pending.}
  cancel_pending_order:
    arguments:
      reason: {one_of: [no longer needed, ordered by mistake]}
  modify_pending_order_payment:
    let: &payment
      o: order(args.order_id)
      methods: user(o.user_id).payment_methods
      method: methods[args.payment_method_id]
    lock: &method {payment: args.payment_method_id}
    require:
      - &own_method {that: 'args.payment_method_id in methods', say: That payment method isn't the customer's.}
      - that: args.payment_method_id != o.payment_history[0].payment_method_id
        say: The order is paid that way already.
      - that: method.source != "gift_card" || method.balance >= o.payment_history[0].amount
        say: The gift card doesn't cover the order.

  # Items: returned, exchanged, or changed in a pending order.
  "*_order_items":
    let: *payment
    lock: *method
    require:
      - that: >-
          size(args.item_ids) > 0 && args.item_ids.all(id,
          size(args.item_ids.filter(other, other == id)) <= size(o.items.filter(item, item.item_id == id)))
        say: The order doesn't hold those items.
      - *own_method
  "*_delivered_order_items":
    confirm: true
    require:
      - {that: 'order(args.order_id).status == "delivered"', say: The order isn't delivered.}
  return_delivered_order_items:
    let: *payment
    require:
      - that: method.source == "gift_card" || args.payment_method_id == o.payment_history[0].payment_method_id
        say: A refund goes to the original payment method, or to a gift card.
  exchange_delivered_order_items: &swap
    let:
      <<: *payment
      old: args.item_ids.map(id, o.items.filter(item, item.item_id == id)[0])
      new: indexes(old).map(n, product(old[n].product_id).variants[args.new_item_ids[n]])
      difference: sum(new.map(item, item.price)) - sum(old.map(item, item.price))
    require:
      - {that: 'size(args.new_item_ids) == size(args.item_ids)', say: Name one new item for each old one.}
      - that: indexes(old).all(n, args.new_item_ids[n] in product(old[n].product_id).variants)
        say: A new item must be of the same product.
      - that: indexes(old).all(n, args.new_item_ids[n] != args.item_ids[n])
        say: A new item must differ from the old one.
      - {that: 'new.all(item, item.available)', say: A new item isn't available.}
      - that: method.source != "gift_card" || method.balance >= difference
        say: The gift card doesn't cover the difference.
  modify_pending_order_items: *swap

  modify_user_address: {confirm: true}

limits:
  items_once:
    tools: [exchange_delivered_order_items, modify_pending_order_items]
    per: [args.order_id]
    max_calls: 1
    say: &once That can be done once for an order.
  address_once: {tools: [modify_pending_order_address], per: [args.order_id], max_calls: 1, say: *once}
  payment_once: {tools: [modify_pending_order_payment], per: [args.order_id], max_calls: 1, say: *once}

examples:
  - {tool: get_order_details, arguments: {order_id: "#A1"}, expect: deny}
  - tool: cancel_pending_order
    arguments: {order_id: "#A1", reason: ordered by mistake}
    given:
      earlier: &mina {find_user_id_by_email: [{result: mina_1}]}
      lookups: {order: {user_id: mina_1, status: pending}}
    expect: ask
  - tool: cancel_pending_order
    arguments: {order_id: "#A1", reason: ordered by mistake}
    given: {earlier: *mina, lookups: {order: {user_id: otto_2, status: pending}}}
    expect: deny
