"""The answers that show today's decision beside the stored rows."""
