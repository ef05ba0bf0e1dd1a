"""The seatrial command: parses arguments and wires the parts together."""
