"""The queries, charts and styles that the report and the console share."""
