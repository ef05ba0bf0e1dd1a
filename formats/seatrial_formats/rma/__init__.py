"""The archive that goes to a vendor with the parts that a run accuses."""
