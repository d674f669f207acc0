"""Our decisions as CrowdSec's bouncers take them. `web.edge` has the routes."""
