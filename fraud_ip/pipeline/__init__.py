"""From detected rows to a commit: `staging` runs in the workers, the rest on the driver."""
