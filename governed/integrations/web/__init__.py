"""What every HTTP surface shares.

`access` says who may call, `middleware` holds each request to that, `service` keeps each principal's runs apart.
`carrier` resumes them once answered, `oidc` checks a company's tokens, and `hosting` listens on a port.
"""
