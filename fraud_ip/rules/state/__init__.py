"""What the rules remember between batches, and how that is stored."""
