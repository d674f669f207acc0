"""TLS and the SASL logins."""
