# An airline's rules, after τ²-bench's airline domain (Sierra Research, MIT licence). The language wasn't made for them.
version: 1
lookups:
  booking: {tool: get_record, parameters: [key]}
  user: {tool: get_record, parameters: [key]}
  flight: {tool: get_flight, parameters: [number, date]}
tools:
  book:
    let:
      methods: user(principal.id).methods
      kinds: args.payments.map(id, methods[id])
      free: >-
        {"regular": 0, "silver": 1, "gold": 2}[user(principal.id).tier]
        + {"basic": 0, "economy": 1, "business": 2}[args.cabin]
    require:
      - {that: 'args.passengers >= 1 && args.passengers <= 5', say: five passengers}
      - {that: 'args.legs.all(l, flight(l.number, l.date).status == "available")', say: not available}
      - {that: 'args.payments.all(id, id in methods)', say: not in the profile}
      - that: >-
          ["certificate", "card", "gift"].all(kind,
          size(kinds.filter(k, k == kind)) <= (kind == "gift" ? 3 : 1))
        say: too many of one kind
      - {that: 'args.bags - args.paid_bags <= free * args.passengers', say: bag allowance}
  "*_booking":
    let: &booking
      b: booking(args.id)
      statuses: b.legs.map(l, flight(l.number, l.date).status)
    lock: {booking: args.id}
    require:
      - {that: 'b.user == principal.id', say: someone else's}
  change_booking:
    let: *booking
    require:
      - {that: 'b.cabin != "basic" || args.legs == b.legs', say: basic economy}
      - {that: 'args.cabin == b.cabin || !("landed" in statuses)', say: already flown}
      - that: >-
          flight(args.legs[0].number, args.legs[0].date).origin == b.origin &&
          flight(args.legs[size(args.legs) - 1].number, args.legs[size(args.legs) - 1].date).to == b.to
        say: same origin and destination
      - {that: 'args.bags >= b.bags', say: no fewer bags}
  cancel_booking:
    let: *booking
    require:
      - {that: '!statuses.exists(s, s in ["landed", "flying"])', say: already flown}
      - that: >-
          now - timestamp(b.created + "-05:00") < duration("24h") || "cancelled" in statuses
          || b.cabin == "business" || b.insured && args.reason in ["health", "weather"]
        say: not refundable
  compensate_booking:
    let:
      <<: *booking
      changed: (earlier.change_booking + earlier.cancel_booking).exists(c, c.args.id == args.id)
    require:
      - {that: 'user(b.user).tier != "regular" || b.insured || b.cabin == "business"', say: not eligible}
      - that: >-
          "cancelled" in statuses ? args.amount == 100 * b.passengers
          : "delayed" in statuses && changed && args.amount == 50 * b.passengers
        say: not due
limits:
  one_gesture: {tools: [compensate_booking], per: [args.id], max_calls: 1, say: once}
