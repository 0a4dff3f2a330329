"""Files of logged episodes and of policies, read for off-policy evaluation."""
