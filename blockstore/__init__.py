"""What lies beneath the engine: the wire layer and the user's state folder."""
