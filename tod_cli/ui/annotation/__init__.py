"""The full-screen annotation application."""
