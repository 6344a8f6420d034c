"""Allowance and concurrency. It is handed a connection and the time, and never commits."""
