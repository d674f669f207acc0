"""The console, its API and the routes for the edge. See docs/console.md."""
