"""The knowledge base: domain directories, their entity tables, and bookings."""
