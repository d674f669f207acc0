"""Each list over time: where it comes from, when to ask again, and its last good version."""
