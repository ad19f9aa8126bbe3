"""What the guard does for a call that has business rules, which `decide` can't do itself.

`inquiry` takes the call's locks, fetches each fact that `decide` lacks, and takes its share of each limit. `looking_up`
runs one lookup, `earlier_calls` remembers calls, and `business_state` is what all that needs of the store.
"""
