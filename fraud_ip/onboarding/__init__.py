"""The first ten minutes: `init` writes settings for a log, and `doctor` checks them."""
