default_tier: free

tiers:
  anonymous:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 5, window: 10s}
  free:
    limits:
      - {name: burst, algorithm: sliding_window, limit: 8, window: 1m}
      - {name: monthly, algorithm: quota, limit: 1000, period: month}
