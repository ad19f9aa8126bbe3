version: 1
name: sample
model:
  provider: scripted
  script:
    - {tool: refund, arguments: {amount: 900}}
    - Refunded.
policy:
  tools:
    refund:
      confirm: true
      arguments:
        amount: {max: 100, otherwise: ask, approvers: {by: {role: finance, region: "${principal.region}"}, count: 2}}
  approvals: {expires: 36500d}
tools: ["sample_tools:refund"]
