version: 1
principals:
  visitor: {token_env: VISITOR_TOKEN}
