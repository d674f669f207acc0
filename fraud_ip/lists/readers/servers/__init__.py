"""Lists that are a server's or a firewall's own rules, and so say what to do with each entry."""
