"""Who is blocked or challenged, and how servers, bouncers and people hear of it."""
