# A plan as it is sold. The amounts are so large that no request is refused.
default_tier: pro
tiers:
  pro:
    limits:
      - {name: burst, algorithm: token_bucket, limit: 100000000, refill: 1000, window: 1h, unit: requests}
      - {name: running, algorithm: concurrency, limit: 1000, by: account}
      - {name: monthly, algorithm: quota, limit: 100000000000, period: month, by: account, refund: [5xx]}
policies:
  chat:
    limits: [{name: rate, algorithm: sliding_window, limit: 100000000, window: 1h, segments: 6, unit: requests}]
