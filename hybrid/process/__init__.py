"""The process that calls hybrid: its ranks, its launcher, its files and the state that must stay as it was."""
