"""The networks that the trust environments share."""
