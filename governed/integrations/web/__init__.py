"""What every HTTP surface shares.

`access` says who may call, `middleware` holds each request to that, `service` keeps each principal's runs apart, and
`hosting` listens on a port.
"""
