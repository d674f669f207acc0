"""Expected errors. Their text names the cause and the remedy, and is shown without a trace."""


class FraudIpError(Exception):
    """A failure at run time."""

    exit_code = 1


class UsageError(FraudIpError):
    """Bad usage, settings, rules or lists: running the same command again cannot help."""

    exit_code = 2


class TooSlowError(FraudIpError):
    """A question was given up, because its time had run out."""


class UnavailableError(FraudIpError):
    """A transient error, which the job retries: a server or disk is away."""
