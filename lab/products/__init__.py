"""One file for each product, or for a few that belong together. Every `Product` here is discovered."""
