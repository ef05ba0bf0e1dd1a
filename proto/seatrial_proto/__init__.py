"""The wire protocol, its conversion to Seatrial's types, and the typed client."""
