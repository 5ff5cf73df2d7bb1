# The gateway links this, so it stays free of the config.
