"""The HTML page, and the page of a comparison."""
