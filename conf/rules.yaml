# What counts as fraud. docs/lists.md and docs/rules.md describe every key.
# A running job picks up each edit.
#
# FOR DEMONSTRATION ONLY. These 16 networks are an arbitrary sixteenth of IPv4, so that random
# traffic gets hits. Their users have done nothing wrong. Copy this file, replace the list with
# your own, and point rules.file at the copy.

block:
  demonstration:
    entries:
      - 10.0.0.0/8
      - 11.0.0.0/8
      - 12.0.0.0/8
      - 13.0.0.0/8
      - 14.0.0.0/8
      - 15.0.0.0/8
      - 16.0.0.0/8
      - 91.0.0.0/8
      - 92.0.0.0/8
      - 112.0.0.0/8
      - 126.0.0.0/8
      - 163.0.0.0/8
      - 194.0.0.0/8
      - 198.0.0.0/8
      - 212.0.0.0/8
      - 224.0.0.0/8

  # drop: {feed: spamhaus-drop}
  # feed: {url: "https://lists.example/feed.txt", refresh: 12h}
  # scored: {path: scored.txt, min_score: 3}
  # chargebacks: {path: chargebacks.csv, column: IP Address}
  # ours: {entries: [203.0.113.0/24, "2001:db8::/32", bad.example]}

# Allow beats block. Nothing is allowed unless it is named here.
# allow:
#   private: {builtin: private}
#   partners: {path: partners.txt}

# Rules against probes, exploits, password guessing and more: docs/rules.md.
# packs: [web, events]

# thresholds:
#   login: {count: 20, within: 5m, status: [401], method: POST, path: /login, expires: 4h}
