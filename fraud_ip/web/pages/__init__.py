"""Each module has one page, with the routes under /api that give the same answers."""
