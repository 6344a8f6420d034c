"""Ways in: parse, authenticate, call one function, render."""
