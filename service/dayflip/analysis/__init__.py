"""From a panel of days and the way it was randomised, to estimates and a verdict."""
