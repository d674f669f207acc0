"""The clients to block, as a file for a web server or a firewall. See docs/blocking.md."""
