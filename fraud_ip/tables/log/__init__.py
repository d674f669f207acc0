"""The commit log and its one writer. docs/architecture.md has the invariants."""
