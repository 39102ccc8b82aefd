"""How a user's programs reach their running samplers."""
