version: 1
threshold: 2
reviewers:
  sam: {key: "sam+1837c33a+ARcbCbcpqsKgadUGtfPb3ZoN1ycgkZlTyCpqyxwEcjTw", from: 2020-01-01, emails: [sam@example.com]}
  gia: {github: gia}
ci_key: "ci+137fd3e8+AT7xJUzrPe1xJ7RFPVHZxGhcNSbjvXQRG56LVlIBuQRp"
