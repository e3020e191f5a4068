"""The dialogue policy: named, pure rules from a user act to system acts. It holds no English."""
