"""The only code that contacts third parties."""
