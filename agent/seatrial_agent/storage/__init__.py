"""Where storage workers may write, and the removal of what they wrote. No target is touched from here."""
