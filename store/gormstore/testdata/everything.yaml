# Uses every field, and orders limits against their names. The fixtures beside
# this file hold it, so it must not change.
default_tier: free
tiers:
  anonymous:
    rank: -1
    limits:
      - {name: burst, algorithm: fixed_window, limit: 0, window: 1500ms, by: ip+agent}
  free:
    limits:
      - {name: monthly, algorithm: quota, limit: 1000, period: month, unit: requests, refund: [5xx, 404], by: account}
      - {name: burst, algorithm: token_bucket, limit: 10, refill: 10, window: 1s, by: caller, unit: cost}
      - {name: aim, algorithm: quota, limit: 500, period: week, timezone: UTC, shadow: true}
  gold:
    rank: 2
    limits:
      - {name: monthly, algorithm: quota, limit: 1000000000000, period: month, by: account}
      - {name: running, algorithm: concurrency, limit: 5, queue: {size: 3, order: newest_first, max_wait: 90s}}
  staff: {rank: 9, unlimited: true}
policies:
  billing: {skip: [monthly, aim]}
  blank: {}
  search:
    limits:
      - {name: logins, algorithm: sliding_window, limit: 3, window: 1d, by: "key:user"}
      - {name: daily, algorithm: quota, limit: 20, period: day, timezone: Asia/Tehran}
    tiers:
      gold:
        limits:
          - {name: wide, algorithm: sliding_window, limit: 50000, window: 1m, segments: 6, by: all}
          - {name: daily, algorithm: quota, limit: 200, period: day}
      staff: {unlimited: true}
overrides:
  - {account: acme, tier: gold, anchor: 2026-01-31T09:00:00.000001Z, note: "it's \"paid\" \\ 日本 🎉"}
  - account: acme
    expires: 2099-01-08T00:00:00Z
    limits:
      - {name: search.daily, algorithm: quota, limit: 900, period: day}
      - {name: burst, algorithm: token_bucket, limit: 500, window: 1s}
  - {subject: acme, tier: staff}
