"""Tables: text to a layout and DataFrames, then DataFrames to column roles and streams."""
