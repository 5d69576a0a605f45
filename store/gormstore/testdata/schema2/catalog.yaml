# Uses every field that schema 2 added. The dumps beside this file were seeded with it.
default_tier: free
tiers:
  anonymous:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 1, window: 1h, by: ip}
  free:
    limits:
      - {name: monthly, algorithm: quota, limit: 100, period: month}
      - {name: trial, algorithm: fixed_window, limit: 50, window: 1h, shadow: true}
  gold:
    rank: 2
    limits:
      - {name: monthly, algorithm: quota, limit: 100, period: month, by: account, per_seat: true, max_overage: 50}
      - {name: personal, algorithm: quota, limit: 5000, period: month}
      - {name: pool, algorithm: concurrency, limit: 200, by: all, hidden: true}
  staff: {rank: 9, unlimited: true}
  suspended: {rank: 10, deny: true}
policies:
  billing: {allow_denied: true, skip: [monthly]}
  model:
    deny: true
    tiers:
      gold:
        limits:
          - {name: tokens, algorithm: quota, limit: 1000, period: day, unit: "meter:output_tokens"}
  search:
    limits:
      - {name: tries, algorithm: fixed_window, limit: 1, window: 1h, by: ip}
    tiers:
      anonymous: {deny: true}
      staff: {unlimited: true}
overrides:
  - account: hooli
    tier: gold
    seats: 4
    next: {at: 2097-03-01T08:30:00Z, tier: free, seats: 1}
    extras:
      - {name: monthly, add: 1500, max_overage: 0}
      - {name: model.tokens, add: 10}
    limits:
      - {name: images, algorithm: quota, limit: 20, period: day, by: account, unit: "meter:images", hidden: true, per_seat: true, max_overage: 5}
    note: "it's \"paid\" \\ 日本 🎉"
