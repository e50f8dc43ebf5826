"""The types of values that meet where paths join, and the flat arrays that stand for them."""
