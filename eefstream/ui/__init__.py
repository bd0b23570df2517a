"""The terminal dashboard and the HTML report."""
