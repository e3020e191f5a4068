"""`tod init`: inferring a domain directory from a user's tables."""
