"""Day-by-day experiments for markets that cannot split their users."""
